"""What the CPU that we compile for can do. Only speed depends on it, never a result."""

import os

from llvmlite import binding as llvm


def _target() -> tuple[str, str, str]:
    """Return the triple, the CPU's name and its features. Numba's two variables for these select another path."""
    name, features = os.environ.get("NUMBA_CPU_NAME"), os.environ.get("NUMBA_CPU_FEATURES")
    if features is None:
        try:
            features = "" if name == "generic" else llvm.get_host_cpu_features().flatten()
        except RuntimeError:  # LLVM cannot list them on every system, and then goes by the name
            features = ""
    return llvm.get_process_triple(), name or llvm.get_host_cpu_name(), features


TARGET = _target()
_FEATURES = set(TARGET[2].split(","))


def _instruction_set() -> str:
    if {"+avx512f", "+avx512bw", "+avx512vl"} <= _FEATURES:
        return "avx512"
    if {"+avx2", "+fma"} <= _FEATURES:
        return "avx2"
    return "neon" if TARGET[0].startswith(("aarch64", "arm64")) else "generic"


INSTRUCTION_SET = _instruction_set()
CONVERTS_FLOAT16 = INSTRUCTION_SET == "neon" or "+f16c" in _FEATURES
MULTIPLIES_BFLOAT16 = INSTRUCTION_SET == "avx512" and "+avx512bf16" in _FEATURES

# Rows of the register tile when it is 1, 2, ... vectors wide: as many sums as the registers hold.
TILE_HEIGHTS = {"avx512": (8, 8, 8, 6), "avx2": (6,), "neon": (6,), "generic": (2,)}[INSTRUCTION_SET]
# Where a vector takes several registers, a tile of half a vector does half the work.
HALF_TILE_HEIGHT = 8 if INSTRUCTION_SET in ("avx2", "neon") else 0
