"""Write the listings in interface/, and the file that names every registered class.

Run it only with the code of the release, commit 403ec2f, as the listings stand for what its users rely on:

    git worktree add ../release 403ec2f
    cd tests && PYTHONPATH=../../release python -m release.write_interface

Unlike the tests, this script looks into the release's private modules, to be sure that nothing is missed.
"""

import sys
from pathlib import Path

import trainkit as tk
from trainkit import nn

from . import components, listings
from .command_flags import describe_commands
from .python_names import describe_python, public_objects, signature_of
from .recipe_keys import describe_recipe
from .wrappers import with_real_signatures


def describe_modules():
    """List each module's path, and as "MODULE import NAME" the public things that it defines."""
    root = Path(tk.__file__).parent
    paths = [file.relative_to(root.parent).with_suffix("").parts for file in root.rglob("*.py")]
    names = [".".join(parts).removesuffix(".__init__") for parts in paths if parts[1] not in ("kernels", "__main__")]
    items = dict.fromkeys(names, "module")
    for path, value in public_objects().items():
        home = getattr(value, "__module__", "")
        if home.startswith("trainkit."):
            for name, other in vars(sys.modules[home]).items():
                if other is value and name in (getattr(value, "__name__", None), path.rpartition(".")[2]):
                    items.setdefault(f"{home} import {name}", path)
    return dict(sorted(items.items()))


def registered_classes():
    import trainkit.recipe.catalogue  # noqa: F401  (importing registers every component)
    from trainkit.core.registry import _KINDS

    return dict(sorted((f"{kind}.{cls.__name__}", cls) for cls, kind in _KINDS.items()))


def main():
    assert not Path(tk.__file__).is_relative_to(Path(__file__).parents[2]), "this is not the release's code"
    holder = nn.Sequential()
    holder.classes = registered_classes()
    holder.instances = components.one_of_each(holder.classes)
    tk.save(holder, components.FILE)
    listings.write("registry", {name: f"class{signature_of(cls)}" for name, cls in holder.classes.items()})
    listings.write("python", with_real_signatures(describe_python()))
    listings.write("modules", describe_modules())
    recipe = describe_recipe()
    del recipe["model=Sequential.shortcut"]  # the schema has one form for both blocks, but only Residual takes it
    listings.write("recipe", recipe)
    listings.write("commands", describe_commands())


if __name__ == "__main__":
    main()
