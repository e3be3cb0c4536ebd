"""Listing the public names of whichever trainkit is imported, with their signatures."""

import ast
import importlib
import inspect

NAMESPACES = [
    "trainkit",
    "trainkit.accelerator",
    "trainkit.amp",
    "trainkit.autograd",
    "trainkit.backends",
    "trainkit.backends.cudnn",
    "trainkit.backends.mps",
    "trainkit.callbacks",
    "trainkit.cli",
    "trainkit.cuda",
    "trainkit.data",
    "trainkit.datasets",
    "trainkit.distributed",
    "trainkit.errors",
    "trainkit.export",
    "trainkit.models",
    "trainkit.mps",
    "trainkit.nn",
    "trainkit.nn.functional",
    "trainkit.nn.init",
    "trainkit.nn.utils",
    "trainkit.optim",
    "trainkit.optim.lr_scheduler",
    "trainkit.transforms",
    "trainkit.utils",
    "trainkit.utils.data",
    "trainkit.xpu",
]

# These are public in the release, though no `__all__` names them.
_OTHER_NAMES = {
    "trainkit": ["__version__"],
    "trainkit.accelerator": ["current_accelerator", "device_count", "is_available"],
    "trainkit.cli": ["main"],
    "trainkit.errors": ["ArgumentError", "InputError", "RunError", "ShapeError"],
    "trainkit.models": [
        *("alexnet", "mobilenet_v2", "resnet18", "resnet34", "resnet50"),
        *("vgg11", "vgg13", "vgg16", "vgg19", "vgg11_bn", "vgg13_bn", "vgg16_bn", "vgg19_bn"),
    ],
}

# A class may gain or lose these special methods without its users noticing.
_MACHINERY = {
    *("__init__", "__new__", "__init_subclass__", "__post_init__", "__replace__", "__repr__", "__str__"),
    *("__getattr__", "__setattr__", "__delattr__", "__getstate__", "__setstate__", "__getnewargs__", "__reduce__"),
}


def public_objects():
    found = {}
    for namespace in NAMESPACES:
        module = importlib.import_module(namespace)
        for name in sorted({*getattr(module, "__all__", ()), *_OTHER_NAMES.get(namespace, ())}):
            if hasattr(module, name):
                found[f"{namespace}.{name}"] = getattr(module, name)
    return found


class _Text(str):
    """A default that is written as it stands."""

    __repr__ = str.__str__


def _default_as_text(value):
    try:
        ast.literal_eval(repr(value))
    except (ValueError, SyntaxError):
        # The repr of such a value may hold an address or, for os.environ, all of this machine's settings.
        name = getattr(value, "__name__", None) or getattr(value, "name", None) or type(value).__name__
        return _Text(repr(f"<{name}>"))
    return _Text(repr(value))


def signature_of(function, skipped=0, is_operator=False):
    """Write a signature without annotations or private parameters. An operator's arguments go by place alone."""
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:  # it is written in C
        return ""
    plain = []
    for place, item in enumerate(parameters):
        is_positional = item.kind <= item.POSITIONAL_OR_KEYWORD
        if (place < skipped and is_positional) or item.name.startswith("_"):
            continue
        default = item.empty if item.default is item.empty else _default_as_text(item.default)
        kind = item.POSITIONAL_ONLY if is_operator and is_positional else item.kind
        plain.append(inspect.Parameter(item.name, kind, default=default))
    return str(inspect.Signature(plain))


def _describe_member(cls, name):
    member, bound = inspect.getattr_static(cls, name), getattr(cls, name)
    if isinstance(member, property):
        return "attribute" if member.fset else "property"
    if not callable(bound):
        return "attribute"
    if isinstance(member, staticmethod | classmethod) or not hasattr(type(member), "__get__"):
        return f"function{signature_of(bound)}"
    return f"method{signature_of(bound, skipped=1, is_operator=name.startswith('__') and name != '__call__')}"


def _member_names(cls):
    """Leave out what comes from Python's own classes, which differs between its versions."""
    ours = [base for base in cls.__mro__ if base.__module__.partition(".")[0] == "trainkit"]
    for name in sorted({name for base in ours for name in vars(base)}):
        is_special = name.startswith("__") and name not in _MACHINERY and inspect.isfunction(getattr(cls, name, None))
        if is_special or not name.startswith("_"):
            yield name


def describe_python():
    """Return a description, such as "function(input, dim=None)", for each public name and member."""
    objects = public_objects()
    items = {}
    for path, value in objects.items():
        if inspect.ismodule(value):
            items[path] = "module"
        elif not inspect.isclass(value):
            items[path] = f"function{signature_of(value)}" if callable(value) else "attribute"
        else:
            items[path] = f"class{signature_of(value)}"
            for base in value.__mro__[1:-1]:
                names = [name for name, other in objects.items() if other is base]
                if base.__module__ == "builtins":
                    names = [base.__name__]
                items |= {f"{path} extends {name}": "base" for name in names}
            items |= {f"{path}.{name}": _describe_member(value, name) for name in _member_names(value)}
    return items
