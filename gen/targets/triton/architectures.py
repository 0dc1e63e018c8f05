"""The GPUs that this back end knows. A new architecture is one more row."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from .matrix.cores import MMA, MMA_WITH_FP8, WGMMA, WMMA, MatrixCores, mfma


@dataclass(frozen=True)
class Vendor:
    name: str
    backend: str  # Triton's name for it.
    binary_suffix: str
    library_function: str  # How its math library spells an f32 function.
    instructions: Mapping[str, str]  # Single instructions that Triton's own ops do not give.
    concat_op: str | None  # One op that concatenates in registers, if its dialect has one.
    has_driver_launch: bool  # Whether the launcher calls the driver, or Triton's own launcher.
    compile_options: Mapping[str, bool]


# Contraction is off because a product that is fused in one use and rounded in another has two
# values. The kernels ask for each fma that they want.
NVIDIA = Vendor(
    name="nvidia",
    backend="cuda",
    binary_suffix=".cubin",
    library_function="__nv_{}f",
    instructions={
        "exp2": "ex2.approx.ftz.f32 $0, $1;",
        "reciprocal": "rcp.approx.ftz.f32 $0, $1;",
        "tanh": "tanh.approx.f32 $0, $1;",
        "widen bf16 pair": "shl.b32 $0, $2, 16; and.b32 $1, $2, 0xffff0000;",
        "corrected product": "{ .reg .f32 r, e; .reg .pred p; mul.rn.f32 r, $1, $2; "
        "fma.rn.f32 e, r, $3, $1; fma.rn.f32 e, e, $2, r; "
        "setp.ne.f32 p, e, 0f00000000; selp.f32 $0, e, r, p; }",
        "round to bf16": "cvt.rn.bf16x2.f32 $0, $1, 0f00000000;",
    },
    concat_op=None,
    has_driver_launch=True,
    compile_options={"enable_fp_fusion": False, "enable_reflect_ftz": False},
)
AMD = Vendor(
    name="amd",
    backend="hip",
    binary_suffix=".hsaco",
    library_function="__ocml_{}_f32",
    instructions={},
    concat_op="amdg.concat",
    has_driver_launch=False,
    compile_options={"enable_fp_fusion": False},
)


@dataclass(frozen=True)
class Architecture:
    """Cores, rates and cache are those of the best-known card, and only guide the schedule."""

    vendor: Vendor
    name: str
    warp_size: int
    cores: int
    terabytes_per_second: float
    cache_megabytes: int
    shared_kilobytes: int  # The most that one block may have.
    teraflops: float  # Of 16-bit products.
    matrix: MatrixCores
    fp8_casts: Literal["ptx", "triton"] | None = None  # How its instructions for them are reached.

    @property
    def overlaps_launches(self) -> bool:
        """Whether a kernel can start, and wait, while the one before it is still running."""
        return isinstance(self.triton_arch, int) and self.triton_arch >= 90

    @property
    def prefetches(self) -> bool:
        """Whether one instruction asks the cache for a run of bytes, and is known to pay."""
        return self.triton_arch == 90

    @property
    def triton_arch(self) -> int | str:
        return int(self.name[3:]) if self.name.startswith("sm_") else self.name


# A vendor's first row is its default.
ARCHITECTURES = (
    Architecture(NVIDIA, "sm_90", 32, 132, 3.0, 50, 227, 790, WGMMA, "ptx"),
    Architecture(NVIDIA, "sm_80", 32, 108, 1.8, 40, 163, 280, MMA),
    Architecture(NVIDIA, "sm_86", 32, 82, 0.85, 6, 99, 70, MMA),
    Architecture(NVIDIA, "sm_89", 32, 128, 0.9, 72, 99, 165, MMA_WITH_FP8, "ptx"),
    Architecture(NVIDIA, "sm_120", 32, 170, 1.6, 96, 99, 210, MMA_WITH_FP8, "ptx"),
    Architecture(NVIDIA, "sm_100", 32, 148, 7.0, 126, 227, 550, MMA_WITH_FP8, "ptx"),
    Architecture(AMD, "gfx942", 64, 304, 4.3, 256, 64, 700, mfma(3, 16, 32)),
    Architecture(AMD, "gfx90a", 64, 110, 1.4, 8, 64, 150, mfma(2, 16, 16)),
    Architecture(
        AMD, "gfx950", 64, 256, 6.5, 256, 160, 1400, mfma(4, 32, 64, fp8_depth=32), "triton"
    ),
    Architecture(AMD, "gfx1100", 32, 96, 0.9, 96, 64, 100, WMMA),
)
