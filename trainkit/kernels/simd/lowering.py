"""From a Python function to LLVM IR, by as little of Numba as kernels need. Only compiling imports this module."""

from typing import Any

from llvmlite import binding as llvm
from numba.core import codegen, compiler, typed_passes, untyped_passes
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

from trainkit.kernels.simd.machine import pass_builder

# These rewrite array expressions, `with` and `raise`, count references, or make reports. Kernels have none of that.
_NEEDLESS_PASSES = {
    untyped_passes.WithLifting,
    untyped_passes.RewriteDynamicRaises,
    typed_passes.NopythonRewrites,
    typed_passes.NoPythonSupportedFeatureValidation,
    typed_passes.IRLegalization,
    typed_passes.DumpParforDiagnostics,
}


class _Compiler(compiler.CompilerBase):
    def define_pipelines(self) -> list[Any]:
        needless = set(_NEEDLESS_PASSES)
        if not any(hasattr(constant, "co_code") for constant in self.state.func_id.code.co_consts):
            needless.add(untyped_passes.InlineClosureLikes)
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.passes = [step for step in pipeline.passes if step[0] not in needless]
        pipeline.finalize()
        return [pipeline]


class Library(codegen.JITCodeLibrary):
    """This holds the IR of one function, and knows the libraries that it calls. It never becomes machine code."""

    def __init__(self, name: str) -> None:
        super().__init__(cpu_target.target_context.codegen(), name)

    def add_llvm_module(self, module: Any) -> None:
        for function in module.functions:
            if not function.is_declaration:
                builder = pass_builder()
                builder.getFunctionPassManager().run(function, builder)
        self._final_module.link_in(module)

    def finalize(self) -> None:
        self._finalized = True

    def linked(self) -> Any:
        """Return a module of this function with all that it calls, each of them once."""
        module: Any = llvm.parse_assembly(str(self.codegen._create_empty_module(self.name)))
        waiting, seen = [self], {rtsys.library}  # kernels allocate nothing, so they need no runtime
        while waiting:
            if (library := waiting.pop(0)) not in seen:
                seen.add(library)
                if isinstance(library, Library):
                    module.link_in(library._final_module, preserve=True)
                    waiting += library._linking_libraries
                else:
                    module.link_in(library._get_module_for_linking(), preserve=True)
        return module


def context() -> Any:
    """Return the object through which Numba emits IR."""
    return cpu_target.target_context


def lower(function: Any, kinds: tuple[Any, ...], is_called: bool) -> Any:
    """Return Numba's result for arguments of these types. Unless the function `is_called`, it is always inlined."""
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.forceinline = not is_called
    flags.error_model = "numpy"  # kernels cannot raise, so they need no checks of division
    contexts = cpu_target.typing_context, cpu_target.target_context
    return _Compiler(*contexts, Library(function.__name__), kinds, None, flags, {}).compile_extra(function)
