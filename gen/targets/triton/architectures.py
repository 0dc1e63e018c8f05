"""The GPUs that this back end knows. A new architecture is one more row."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Vendor:
    name: str
    backend: str  # Triton's name for it.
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
    library_function="__nv_{}f",
    instructions={
        "exp2": "ex2.approx.ftz.f32 $0, $1;",
        "reciprocal": "rcp.approx.ftz.f32 $0, $1;",
        "widen bf16 pair": "shl.b32 $0, $2, 16; and.b32 $1, $2, 0xffff0000;",
        "round to bf16": "cvt.rn.bf16x2.f32 $0, $1, 0f00000000;",
    },
    concat_op=None,
    has_driver_launch=True,
    compile_options={"enable_fp_fusion": False, "enable_reflect_ftz": False},
)
AMD = Vendor(
    name="amd",
    backend="hip",
    library_function="__ocml_{}_f32",
    instructions={},
    concat_op="amdg.concat",
    has_driver_launch=False,
    compile_options={"enable_fp_fusion": False},
)


@dataclass(frozen=True)
class Architecture:
    """Cores, bandwidth and cache are those of the best-known card, and only guide the schedule."""

    vendor: Vendor
    name: str
    warp_size: int
    cores: int
    terabytes_per_second: float
    cache_megabytes: int

    @property
    def overlaps_launches(self) -> bool:
        """Whether a kernel can start, and wait, while the one before it is still running."""
        return isinstance(self.triton_arch, int) and self.triton_arch >= 90

    @property
    def triton_arch(self) -> int | str:
        return int(self.name[3:]) if self.name.startswith("sm_") else self.name


# A vendor's first row is its default.
ARCHITECTURES = (
    Architecture(NVIDIA, "sm_90", 32, cores=132, terabytes_per_second=3.0, cache_megabytes=50),
    Architecture(NVIDIA, "sm_80", 32, cores=108, terabytes_per_second=1.8, cache_megabytes=40),
    Architecture(NVIDIA, "sm_86", 32, cores=82, terabytes_per_second=0.85, cache_megabytes=6),
    Architecture(NVIDIA, "sm_89", 32, cores=128, terabytes_per_second=0.9, cache_megabytes=72),
    Architecture(NVIDIA, "sm_120", 32, cores=170, terabytes_per_second=1.6, cache_megabytes=96),
    Architecture(NVIDIA, "sm_100", 32, cores=148, terabytes_per_second=7.0, cache_megabytes=126),
    Architecture(AMD, "gfx942", 64, cores=304, terabytes_per_second=4.3, cache_megabytes=256),
    Architecture(AMD, "gfx90a", 64, cores=110, terabytes_per_second=1.4, cache_megabytes=8),
    Architecture(AMD, "gfx950", 64, cores=256, terabytes_per_second=6.5, cache_megabytes=256),
    Architecture(AMD, "gfx1100", 32, cores=96, terabytes_per_second=0.9, cache_megabytes=96),
)
