"""The calls that the release's wrappers really take, where their signatures say only `*args` or `**options`.

The listing gives both, so that such a wrapper may be replaced by a function that spells its parameters out.
"""

_OPTIONS = "dtype=None, device=None, requires_grad=False"
_UNARY = "ceil", "floor", "sign", "isfinite", "isinf", "isnan", "logical_not", "bitwise_not", "__invert__"
_CONVERSIONS = "bfloat16", "bool", "byte", "float", "half", "int", "long"

_SPELT_OUT = {
    "arange": f"(start, end=None, step=1, *, {_OPTIONS})",
    "empty": f"(*size, {_OPTIONS})",
    "eye": f"(n, m=None, *, {_OPTIONS})",
    "full": "(size, fill_value, dtype=None, *, device=None, requires_grad=False)",
    "full_like": f"(input, fill_value, *, {_OPTIONS})",
    "linspace": f"(start, end, steps, *, {_OPTIONS})",
    "randint": f"(*bounds, size=None, generator=None, {_OPTIONS})",
    "randperm": f"(n, generator=None, *, {_OPTIONS})",
    "tensor": "(data, dtype=None, *, device=None, requires_grad=False)",
    **dict.fromkeys(["zeros", "ones"], f"(size=(), *more, {_OPTIONS})"),
    **dict.fromkeys(["rand", "randn"], f"(size=(), *more, generator=None, {_OPTIONS})"),
    **dict.fromkeys(["zeros_like", "ones_like", "empty_like"], f"(input, *, {_OPTIONS})"),
    **dict.fromkeys(["rand_like", "randn_like"], f"(input, *, generator=None, {_OPTIONS})"),
    **dict.fromkeys(["Tensor.new_zeros", "Tensor.new_ones"], f"(size=(), *more, {_OPTIONS})"),
    "Tensor.new_full": f"(size, fill_value, *, {_OPTIONS})",
    "Tensor.new_tensor": f"(data, *, {_OPTIONS})",
    "Tensor.type_as": "(other, /)",
    **{f"Tensor.{name}": "()" for name in _CONVERSIONS},  # their `dtype` only binds a loop's variable
}


def _real_signature(path, items):
    description, name = items[path], path.rpartition(".")[2]
    if description == "function(input, *other)":
        return "(input)" if name in _UNARY else "(input, other, /)"
    if description == "method(*other)":
        return "()" if name in _UNARY else "(other, /)"
    if description == "method(*args, **kwargs)" and name.startswith("__i"):
        return "(other, /)"
    if description == "method(*args, **kwargs)" and f"trainkit.Tensor.{name[:-1]}" in items:  # add_ is like add
        return items[f"trainkit.Tensor.{name[:-1]}"].removeprefix("method")
    if description == "method(x, *options, **named)":  # a lazy layer's forward
        return "(x)"
    if description == "method(*error)":
        return "(kind, error, traceback, /)"
    return _SPELT_OUT.get(path.removeprefix("trainkit.").replace("nn.Parameter.", "Tensor."))


def with_real_signatures(items):
    real = {path: _real_signature(path, items) for path in items}
    return {path: f"{text} or {real[path]}" if real[path] else text for path, text in items.items()}
