"""A module is a `forward` method together with the parameters, buffers and other modules among its attributes."""

import textwrap
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self, SupportsIndex

from trainkit._lacking import explanation
from trainkit.core import observers
from trainkit.core.determinism import guarding, switch
from trainkit.core.dtypes import Shape, as_dtype, bfloat16, float16, float32
from trainkit.core.hooks import Handle
from trainkit.core.memory_format import check_memory_format
from trainkit.core.tensor import Device, Parameter, Tensor, as_tensor
from trainkit.errors import InputError, OtherSpelling, ShapeError, suggestion
from trainkit.nn import computed_weights, hooks, state
from trainkit.nn.parts import parts_of
from trainkit.support.arguments import Configured
from trainkit.support.other_names import MODEL_METHODS
from trainkit.support.registry import kind_of


class Module(Configured):
    """This is the base of all layers and models. Set layers as attributes in `__init__`, and define `forward`."""

    training = True
    _buffer_names: Mapping[str, bool] = {}  # whether each one is part of the state_dict
    reparametrized: Mapping[str, Mapping[str, Any]] = {}  # the weights that are computed, each with its settings
    _pre_hooks: hooks.Table | None = None
    _hooks: hooks.Table | None = None
    # The package that loads stored code replaces this, as it alone knows how to pickle that code.
    _reduce_loaded: ClassVar[Any] = staticmethod(lambda module: None)

    def __init__(self) -> None:
        self.training = True

    def _missing_forward(self, *args: Any, **kwargs: Any) -> Any:
        """Compute the module's output. Every subclass defines this; call the module itself, so that hooks run."""
        raise NotImplementedError(f"{type(self).__name__} has no forward method; define forward(self, x)")

    forward: Callable[..., Any] = _missing_forward

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self._hooks or self._pre_hooks:
            output = hooks.call_with_hooks(self, self._run_forward, args, kwargs)
        else:
            output = self._run_forward(args, kwargs)
        if observers.active:
            observers.send("module_left", self, output)
        return output

    def _run_forward(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if observers.active:
            observers.send("module_entered", self, args)
        try:
            if self.reparametrized:
                computed_weights.begin_call(self)
            if not switch.enabled or getattr(self.forward, "__module__", "").startswith("trainkit."):
                return self.forward(*args, **kwargs)
            with guarding("{}.forward", self):
                return self.forward(*args, **kwargs)
        except ShapeError as error:
            self._locate(error)
            raise
        finally:
            if self.reparametrized:
                computed_weights.end_call(self)

    def _locate(self, error: ShapeError) -> None:
        """Add to the error the name of the module that it came out of, unless `forward` has done so."""
        inner = vars(error).get("_module_id")
        if path := next((name for name, module in self.named_modules() if id(module) == inner), ""):
            error.inside(path)
        vars(error)["_module_id"] = id(self)

    if not TYPE_CHECKING:  # or type checkers would take any attribute for granted

        def __getattr__(self, name: str) -> Any:
            if name in self.reparametrized:
                return computed_weights.present_value(self, name)
            if name in MODEL_METHODS and not hasattr(type(self), name):
                raise OtherSpelling(f"a model has no `{name}` in trainkit; write {MODEL_METHODS[name]}")
            if (parts := parts_of(self, name)) is not None:
                return parts
            if not hasattr(type(self), name) and (message := explanation("nn.Module", name)):
                raise AttributeError(message)
            return object.__getattribute__(self, name)  # it raises what Python would have

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(vars(self).get(name), Parameter) and not isinstance(value, Parameter | None):
            raise TypeError(f"{name} is a parameter: assign nn.Parameter(value), or copy into it under tk.no_grad()")
        super().__setattr__(name, value)

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        return Module._reduce_loaded(self) or super().__reduce_ex__(protocol)

    def register_buffer(self, name: str, tensor: Any, persistent: bool = True) -> None:
        """Keep a tensor that is saved with the model but not trained."""
        self._add(name, None if tensor is None else as_tensor(tensor))
        self._buffer_names = {**self._buffer_names, name: persistent}

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """Keep a parameter under a name, as setting an attribute would."""
        if not isinstance(param, Parameter | None):
            raise TypeError(f"{name} must be an nn.Parameter, got {type(param).__name__}; write nn.Parameter(value)")
        self._add(name, param)

    def add_module(self, name: str, module: "Module | None") -> None:
        """Keep a child module under a name, as setting an attribute would."""
        if not isinstance(module, Module | None):
            hint = f"; write {module.__name__}(...) to make one" if isinstance(module, type) else ""
            raise TypeError(f"{type(self).__name__} holds modules, got {type(module).__name__} for {name!r}{hint}")
        self._add(name, module)

    def _add(self, name: str, value: Any) -> None:
        if not isinstance(name, str) or not name or "." in name or hasattr(type(self), name):
            raise InputError(f"{name!r} cannot name a part of a module: use text with no dot that no method has")
        setattr(self, name, value)

    register_module = add_module

    def register_forward_hook(self, hook: hooks.Hook, *, prepend: bool = False, with_kwargs: bool = False) -> Handle:
        """Call hook(module, inputs, output) after `forward`. What it returns, unless None, is the output.

        `with_kwargs` makes that hook(module, inputs, kwargs, output). `prepend` puts it before the other hooks.
        """
        return self._add_hook(hook, hooks.WITH_KWARGS if with_kwargs else hooks.PLAIN, prepend)

    def register_forward_pre_hook(
        self, hook: hooks.Hook, *, prepend: bool = False, with_kwargs: bool = False
    ) -> Handle:
        """Call hook(module, inputs) before `forward`. What it returns, unless None, is the input.

        `with_kwargs` makes that hook(module, inputs, kwargs), which returns both or None.
        """
        self._pre_hooks = self._pre_hooks or {}
        return hooks.add(self._pre_hooks, hook, hooks.WITH_KWARGS if with_kwargs else hooks.PLAIN, prepend)

    def register_full_backward_hook(self, hook: hooks.Hook, prepend: bool = False) -> Handle:
        """Call hook(module, grad_input, grad_output) in backward. A tuple that it returns replaces `grad_input`.

        Both are tuples, for the positional inputs and for the outputs, with None where there is no gradient.
        """
        return self._add_hook(hook, hooks.BACKWARD, prepend)

    register_backward_hook = register_full_backward_hook

    def register_full_backward_pre_hook(self, hook: hooks.Hook, prepend: bool = False) -> Handle:
        """Call hook(module, grad_output) before the module's backward. A tuple that it returns replaces those."""
        return self._add_hook(hook, hooks.BEFORE_BACKWARD, prepend)

    def _add_hook(self, hook: hooks.Hook, kind: str, prepend: bool) -> Handle:
        self._hooks = self._hooks or {}
        return hooks.add(self._hooks, hook, kind, prepend)

    def _get_name(self) -> str:
        return type(self).__name__

    def _children(self) -> list[tuple[str, "Module"]]:
        """Return the child modules with their names. A child that has two names comes twice."""
        return [(name, value) for name, value in vars(self).items() if isinstance(value, Module)]

    def named_children(self) -> Iterator[tuple[str, "Module"]]:
        """Yield each module that this one holds directly, once, with its name."""
        return _once(iter(self._children()))

    def named_modules(self, prefix: str = "", remove_duplicate: bool = True) -> Iterator[tuple[str, "Module"]]:
        """Yield this module and all below it, each with its dotted name, such as "features.0".

        `prefix` is this module's own name. With `remove_duplicate`, a shared module comes under its first name only.
        """

        def walk(name: str, module: Module, above: tuple[int, ...]) -> Iterator[tuple[str, Module]]:
            if id(module) not in above:
                yield name, module
                for key, child in module._children():
                    yield from walk(_joined(name, key), child, (*above, id(module)))

        return _once(walk(prefix, self, ()), remove_duplicate)

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """Yield each parameter with its dotted name. Without `recurse`, those of the children are left out."""
        return _once(self._named_tensors(Module._own_parameters, prefix, recurse), remove_duplicate)

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        """Yield each buffer with its dotted name. Without `recurse`, those of the children are left out."""
        return _once(self._named_tensors(Module._own_buffers, prefix, recurse), remove_duplicate)

    def _named_tensors(self, own: Callable[..., Any], prefix: str = "", recurse: bool = True) -> Iterator[Any]:
        for path, module in self.named_modules(prefix, False) if recurse else [(prefix, self)]:
            yield from ((_joined(path, name), tensor) for name, tensor in own(module).items())

    def _own_parameters(self) -> dict[str, Parameter]:
        return {name: value for name, value in vars(self).items() if isinstance(value, Parameter)}

    def _own_buffers(self) -> dict[str, Tensor]:
        return {name: vars(self)[name] for name in self._buffer_names if isinstance(vars(self).get(name), Tensor)}

    def _own_state(self) -> dict[str, Tensor]:
        kept = {name: buffer for name, buffer in self._own_buffers().items() if self._buffer_names[name]}
        return {**self._own_parameters(), **kept}

    def children(self) -> Iterator["Module"]:
        """Yield each module that this one holds directly, once."""
        return (child for _, child in self.named_children())

    def modules(self) -> Iterator["Module"]:
        """Yield this module and all below it, each once."""
        return (module for _, module in self.named_modules())

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        """Yield each parameter once, as an optimizer takes them. Without `recurse`, yield only this module's own."""
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        """Yield each buffer once. Without `recurse`, yield only this module's own."""
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def get_submodule(self, target: str) -> "Module":
        """Return the module with a dotted name, such as "features.0"."""
        modules = dict(self.named_modules(remove_duplicate=False))
        if target not in modules:
            raise AttributeError(f"{type(self).__name__} has no module {target!r}. {suggestion(target, modules)}")
        return modules[target]

    def get_parameter(self, target: str) -> Parameter:
        """Return the parameter with a dotted name, such as "features.0.weight"."""
        parameters = dict(self.named_parameters(remove_duplicate=False))
        if target not in parameters:
            raise AttributeError(f"{type(self).__name__} has no parameter {target!r}. {suggestion(target, parameters)}")
        return parameters[target]

    def get_buffer(self, target: str) -> Tensor:
        """Return the buffer with a dotted name, such as "features.1.running_mean"."""
        buffers = dict(self.named_buffers(remove_duplicate=False))
        if target not in buffers:
            raise AttributeError(f"{type(self).__name__} has no buffer {target!r}. {suggestion(target, buffers)}")
        return buffers[target]

    def state_dict(self, *, prefix: str = "", keep_vars: bool = False) -> dict[str, Tensor]:
        """Return the parameters and persistent buffers by their dotted names. They share the module's memory.

        They are detached from the tape, unless `keep_vars` asks for the tensors themselves.
        """
        found = self._named_tensors(Module._own_state)
        return {prefix + name: tensor if keep_vars else tensor.detach() for name, tensor in found}

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> state.IncompatibleKeys:
        """Copy in tensors or NumPy arrays. If anything does not fit, nothing changes.

        With `assign`, the module's tensors take over the given ones' memory and dtypes instead.
        """
        for path, module in self.named_modules():
            keys = {name: _joined(path, name) for name in module._own_state()}
            module._expect({name: as_tensor(state_dict[key]).shape for name, key in keys.items() if key in state_dict})
        return state.load(type(self).__name__, self.state_dict(keep_vars=True), state_dict, strict, assign)

    def _expect(self, shapes: Mapping[str, Shape]) -> None:
        """A lazy layer takes its input size from the shapes of the tensors that it is about to load."""

    def apply(self, fn: Callable[["Module"], Any]) -> Self:
        """Call `fn` on every module, children first."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    def train(self, mode: bool = True) -> Self:
        """Put this module and all below it in training mode, or with False in evaluation mode."""
        if not isinstance(mode, bool):
            raise TypeError("train() only switches between training and evaluation; use tk.Trainer to fit a model")
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        """Put this module and all below it in evaluation mode, where dropout is off and BatchNorm learns nothing."""
        return self.train(False)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Say for every parameter whether it gets a gradient."""
        for parameter in self.parameters():
            parameter.requires_grad = requires_grad
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop every parameter's gradient, or with `set_to_none=False` fill it with zeros."""
        for parameter in self.parameters():
            parameter.grad = None if set_to_none or parameter.grad is None else parameter.grad.zero_()

    def to(
        self,
        *targets: Any,
        dtype: Any = None,
        device: Any = None,
        non_blocking: bool = False,
        memory_format: Any = None,
    ) -> Self:
        """Convert the floating-point parameters and buffers in place. A device must be the CPU."""
        check_memory_format(memory_format)
        for target in *targets, dtype, device:
            if isinstance(target, str):
                Device(target)
            elif target is not None:
                for tensor in *self.parameters(), *self.buffers():
                    if tensor.is_floating_point() and tensor.dtype != as_dtype(target):
                        tensor.data, tensor.grad = tensor.detach().to(as_dtype(target)), None
        return self

    def cpu(self) -> Self:
        """Return the module, which is always on the CPU."""
        return self

    def float(self) -> Self:
        """Convert the floating-point parameters and buffers to float32, in place."""
        return self.to(float32)

    def half(self) -> Self:
        """Convert the floating-point parameters and buffers to float16, in place."""
        return self.to(float16)

    def bfloat16(self) -> Self:
        """Convert the floating-point parameters and buffers to bfloat16, in place."""
        return self.to(bfloat16)

    def extra_repr(self) -> str:
        """Return the text between the brackets of the module's repr. A built-in layer shows its arguments."""
        return self.describe_arguments() if kind_of(type(self)) else ""

    def __repr__(self) -> str:
        extra, children = self.extra_repr(), [f"({name}): {child!r}" for name, child in self._children()]
        if not children:
            return f"{type(self).__name__}({extra})"
        body = textwrap.indent("\n".join([extra, *children] if extra else children), "  ")
        return f"{type(self).__name__}(\n{body}\n)"


def _joined(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name


def _once(named: Iterator[tuple[str, Any]], wanted: bool = True) -> Iterator[tuple[str, Any]]:
    """Yield each object under its first name only, or if that is not `wanted`, under all its names."""
    seen: dict[int, Any] = {}
    for name, item in named:
        if not wanted or id(item) not in seen:
            seen[id(item)] = item
            yield name, item
