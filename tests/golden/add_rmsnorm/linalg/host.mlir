func.func private @add_rmsnorm_kernel(memref<?x4096xbf16>, memref<?x4096xbf16>, memref<4096xbf16>, memref<?x4096xbf16>, memref<?x4096xbf16>, index)

// Runs the kernels of add_rmsnorm in order. The caller allocates the outputs.
//   input x: bf16[tokens, 4096]
//   input residual: bf16[tokens, 4096]
//   input w: bf16[4096]
//   output y: bf16[tokens, 4096]
//   output h: bf16[tokens, 4096]
func.func @run_add_rmsnorm(
    %x: memref<?x4096xbf16>,
    %residual: memref<?x4096xbf16>,
    %w: memref<4096xbf16>,
    %y: memref<?x4096xbf16>,
    %h: memref<?x4096xbf16>
) attributes {llvm.emit_c_interface} {
  %c0 = arith.constant 0 : index
  %tokens = memref.dim %x, %c0 : memref<?x4096xbf16>
  %residual.dim0 = memref.dim %residual, %c0 : memref<?x4096xbf16>
  %residual.dim0.holds = arith.cmpi eq, %tokens, %residual.dim0 : index
  cf.assert %residual.dim0.holds, "argument 'residual' must be bf16[tokens, 4096]"
  %y.dim0 = memref.dim %y, %c0 : memref<?x4096xbf16>
  %y.dim0.holds = arith.cmpi eq, %tokens, %y.dim0 : index
  cf.assert %y.dim0.holds, "argument 'y' must be bf16[tokens, 4096]"
  %h.dim0 = memref.dim %h, %c0 : memref<?x4096xbf16>
  %h.dim0.holds = arith.cmpi eq, %tokens, %h.dim0 : index
  cf.assert %h.dim0.holds, "argument 'h' must be bf16[tokens, 4096]"
  func.call @add_rmsnorm_kernel(%x, %residual, %w, %h, %y, %tokens)
      : (memref<?x4096xbf16>, memref<?x4096xbf16>, memref<4096xbf16>, memref<?x4096xbf16>, memref<?x4096xbf16>, index) -> ()
  return
}
