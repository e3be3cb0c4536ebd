"""These module paths stay importable, with what they offered, although the code lies elsewhere.

Some are PyTorch's public paths, such as `trainkit.cuda`. The others are where an earlier release kept a module: the
user's code in a checkpoint records every path that it touched, private ones too. Whoever moves a module adds it here.
"""

import importlib
import importlib.util
import sys
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any


def _moved(old_package: str, new_package: str, names: str) -> dict[str, str]:
    return {f"{old_package}.{name}": f"{new_package}.{name}" for name in names.split()}


# Each path, and the module that stands for it. A module that was split has several, with spaces between them.
# One that is still there, and has only lost some names to other modules, lists itself first.
ALIASES = {
    **{name: f"compat.{name}" for name in ("accelerator", "backends", "cuda", "mps", "xpu")},
    **_moved("backends", "compat.backends", "cudnn mps"),
    **_moved("checkpoint.objects", "checkpoint.objects.code", "classes definitions functions instances"),
    **_moved("checkpoint.objects", "checkpoint.objects.code", "namespaces sources"),
    **_moved("cli", "cli.commands", "compare evaluate export fit init plot predict resume"),
    **_moved("cli", "cli.commands.examining", "diagnose find_lr inspect schema summary verify"),
    **_moved("core", "support", "arguments extras registry text"),
    **_moved("core", "support.web", "hub"),
    **_moved("support", "support.web", "downloads hub"),
    "export.batch": "export.free_sizes",
    "export.interception": "export.tracing",
    "export.running": "export.pipeline",
    "core.capacity": "core.memory_limit",
    "core.running": "core.running_statistics",
    "core.files": "support.files core.fingerprints",
    **_moved("data", "data.kinds.arrays", "fashion_mnist idx"),
    **_moved("data", "data.transforms", "colour resizing"),
    "data.image_reading": "data.kinds.images.reading",
    "data.image_search": "data.kinds.images.search",
    "data.images": "data.kinds.images.folders",
    "data.loader": "data.loader data.transforms.applying data.transforms.base",
    "data.table": "data.kinds.tables.table",
    "data.table_columns": "data.kinds.tables.columns",
    "data.table_file": "data.kinds.tables.cells",
    "data.table_reading": "data.kinds.tables.reading",
    "data.table_values": "data.kinds.tables.values",
    "kernels.companions": "kernels.precompile",
    "ops.pooling": "ops.pooling ops.max_pooling",
    "nn.activation": "nn.activation nn.dropout nn.reshaping",
    "nn.linear": "nn.linear nn.embedding",
    "nn.sequences": "nn.conv nn.pooling",
    "nn.upsampling": "nn.upsampling nn.conv",
    "ops.common": "ops.inputs",
    "ops.operators": "ops.filling",
    "ops.sequences": "ops.windows ops.conv ops.max_pooling ops.pooling",
    "ops.spellings": "ops.legacy",
    "optim.rules": "optim.algorithms",
    **_moved("recipe", "recipe.reference", "catalogue schema"),
    **_moved("recipe", "recipe.sections", "data model pretrained scoring settings sizes"),
    **_moved("recipe", "recipe.text", "document hints yaml_text"),
    "recipe.assessing": "inference.assessment",
    "recipe.starter.arrays": "recipe.starter",
    **dict.fromkeys(("recipe.starter.images", "recipe.starter.tables"), "recipe.starter.networks"),
    "recipe.updating": "recipe.sections.optimizer",
    **_moved("training", "diagnostics", "float16_report layer_trace summary"),
    **_moved("training", "history", "attributes changes inspection plots restoring run_folder snapshot"),
    **_moved("training", "run", "schedule settings state"),
    **_moved("training", "inference", "assessment prediction"),
    **_moved("training", "training.callbacks", "averaging tensorboard"),
    "training.diagnosis": "diagnostics.non_finite diagnostics.layer_values",
    "training.evaluation": "evaluation.passes",
    "training.keeper": "history.saver",
    "training.metrics": "tasks.metrics",
    "training.objective": "evaluation.objective evaluation.heads nn.modes",
    "training.preflight": "evaluation.checks evaluation.memory",
    "training.trace": "training.step_hashes",
    "training.trained": "inference.trained_model",
    "training.widening": "evaluation.float32_outputs",
}


class _LoaderWithMovedNames(SourceFileLoader):
    """This loads a module from its file, and lets it find the names that it lost in the other modules of its alias."""

    def exec_module(self, module: ModuleType) -> None:
        def moved(name: str) -> Any:
            if not name.startswith("__"):  # Python itself probes for such names, and that must import nothing
                for other in ALIASES[self.name.removeprefix("trainkit.")].split()[1:]:
                    if name in (names := vars(importlib.import_module(f"trainkit.{other}"))):
                        return names[name]
            raise AttributeError(f"module {self.name!r} has no attribute {name!r}")

        super().exec_module(module)
        vars(module)["__getattr__"] = moved


class AliasImporter:
    """The entry in `sys.meta_path` that answers for the paths in `ALIASES`."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        package, _, alias = name.partition(".")
        if package != "trainkit" or alias not in ALIASES:
            return None
        if ALIASES[alias].split()[0] != alias:
            return importlib.util.spec_from_loader(name, self)  # type: ignore[arg-type]
        spec: Any = PathFinder.find_spec(name, path)
        spec.loader = _LoaderWithMovedNames(name, spec.origin)
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        """Leave it to Python to make an empty module."""

    def exec_module(self, module: ModuleType) -> None:
        names = ALIASES[module.__name__.removeprefix("trainkit.")].split()
        targets = [importlib.import_module(f"trainkit.{name}") for name in names]
        if len(targets) == 1:
            sys.modules[module.__name__] = targets[0]
            return
        for target in targets:
            vars(module).update({name: value for name, value in vars(target).items() if not name.startswith("__")})
