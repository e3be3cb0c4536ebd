"""LLVM's back end: it optimises IR, turns it into object code, and loads object code into this process."""

import functools
from typing import Any

from llvmlite import binding as llvm

from trainkit.kernels.simd.cpu import TARGET


def _new_machine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    triple, cpu, features = TARGET
    relocation = "static" if triple.startswith("x86") else "pic" if triple.startswith(("ppc", "powerpc")) else "default"
    return llvm.Target.from_triple(triple).create_target_machine(cpu, features, 3, relocation, jit=True)


_machine = functools.cache(_new_machine)


def pass_builder() -> Any:
    """Return LLVM's source of optimisation passes. Each serves one run."""
    options = llvm.create_pipeline_tuning_options(speed_level=3)
    options.loop_vectorization, options.slp_vectorization = True, False
    return llvm.create_pass_builder(_machine(), options)


def object_code(module: Any, name: str) -> bytes:
    """Return the optimised code of the module's function `name`."""
    for item in *module.functions, *module.global_variables:
        if item.name != name and not item.is_declaration and not item.name.startswith("llvm."):
            item.linkage = "internal"
    builder = pass_builder()
    builder.getModulePassManager().run(module, builder)
    # A later process has no Numba, and LLVM ends a process in which it cannot find a symbol.
    for item in *module.functions, *module.global_variables:
        if item.is_declaration and item.name.lower().startswith(("numba", "_numba", "nrt_", "_zn")):
            raise TypeError(f"{name} uses {item.name} from Numba's runtime, which kernels do not have")
    return _machine().emit_object(module)


@functools.cache
def _engine() -> Any:
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), _new_machine())


def load(code: bytes, name: str) -> int:
    """Make object code runnable for the rest of the process, and return the address of its function `name`."""
    engine = _engine()
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    if not (address := engine.get_function_address(name)):
        raise RuntimeError(f"LLVM could not load the kernel {name}")
    return address
