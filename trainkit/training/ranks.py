"""The checks that keep a run's ranks alike, and the form in which running statistics travel between them."""

import collections
from typing import Any

from trainkit._version import __version__
from trainkit.core.determinism import NUMERICS_VERSION
from trainkit.core.fingerprints import fingerprint
from trainkit.core.running_statistics import RunningUpdate
from trainkit.core.tensor import Tensor
from trainkit.data.loader import describe_loaders
from trainkit.data.sources import Source
from trainkit.distributed import world
from trainkit.errors import InputError, RunError, listing
from trainkit.history import changes
from trainkit.history.outside import state as outside
from trainkit.nn.module import Module
from trainkit.run.record import Run
from trainkit.run.settings import FitPlan
from trainkit.support.advice import advice, setting_name

_MOST_DIFFERENCES = 5
_WEIGHT = "the value of "  # begins the key of a weight's hash


def _check_micro_batches(plan: FitPlan, batch: int) -> None:
    ranks, is_split = world().size, plan.micro_batch_size < plan.batch_size
    if (count := -(-batch // plan.micro_batch_size) if is_split else 1) < ranks:
        setting = setting_name("fit.micro_batch_size")
        remedy = f"Set {setting}={batch // ranks}" if batch >= ranks else "Use a larger batch_size"
        raise InputError(
            f"ranks share out a batch's micro-batches, and a batch of {batch} has {count} for {ranks} ranks. "
            f"{remedy}, or start fewer ranks"
        )


def _weight_hashes(model: Module, label: str) -> changes.Setup:
    return {f"{label}{key}": fingerprint({"": value.numpy()})[:12] for key, value in model.state_dict().items()}


def _state_hashes(run: Run, label: str) -> changes.Setup:
    state = outside.collect(run.outside, outside.trained_by_run(run))
    return {f"{label}state[{name!r}]": outside.digest(item) for name, item in state.items()}


def _odd_one_out(own: changes.Setup) -> str | None:
    """Compare every rank's texts, and say how the first rank that is not like most differs. None means all agree."""
    setups = world().gather({key: str(text) for key, text in own.items()})
    usual = dict(collections.Counter(tuple(sorted(setup.items())) for setup in setups).most_common(1)[0][0])
    odd = [rank for rank, setup in enumerate(setups) if setup != usual]
    if not odd:
        return None
    found = changes.differences(usual, setups[odd[0]])
    causes_first = sorted(found, key=lambda key: key.startswith(_WEIGHT))
    lines = "".join(f"\n  {found[key]}" for key in causes_first[:_MOST_DIFFERENCES])
    return f"rank {listing(odd)} differs from rank {setups.index(usual)}:{lines}\n  "


def _describe_samples(sources: dict[str, Source]) -> changes.Setup:
    facts = {part: {"samples": len(source), "fingerprint": source.fingerprint()} for part, source in sources.items()}
    return changes.describe_data(facts)


def _require_same(own: changes.Setup) -> None:
    versions = {"trainkit": f"version {__version__}, numerics version {NUMERICS_VERSION}"}
    if difference := _odd_one_out(versions | own):
        settings = advice(python="arguments", command="recipe")
        raise InputError(f"{difference}Give every rank the same {settings}, code, data and version of trainkit")


def check_same_samples(source: Source) -> None:
    """Raise an InputError on every rank unless all have the same data to evaluate."""
    if world().size > 1:
        _require_same(_describe_samples({"val": source}))


def check_start(run: Run, plan: FitPlan, sources: dict[str, Source], largest_batch: int) -> None:
    """Raise an InputError unless all ranks start with the same settings, data and weights, and each gets work."""
    if world().size > 1:
        setup = changes.describe_setup(run, plan) | outside.describe(run.outside) | _state_hashes(run, _WEIGHT)
        setup |= describe_loaders(sources, run.seed)
        setup |= {"fit.epochs": str(plan.epochs), "metrics": listing(run.score_names(validated=False)[1:])}
        setup |= {"model": "\n".join(f"{name} {_describe_layer(module)}" for name, module in run.model.named_modules())}
        _require_same(setup | _describe_samples(sources) | _weight_hashes(run.model, _WEIGHT))
        _check_micro_batches(plan, largest_batch)


def _describe_layer(module: Module) -> str:
    return f"{type(module).__name__}({Module.extra_repr(module)})"


def check_still_alike(run: Run) -> None:
    """Raise a RunError on every rank if their weights, buffers or objects of `state=` have come to differ."""
    if world().size > 1 and (difference := _odd_one_out(_weight_hashes(run.model, "") | _state_hashes(run, ""))):
        raise RunError(
            f"the ranks' models have drifted apart: {difference}A forward that changes a buffer, or a callback that "
            "acts on some ranks only, does that. Keep running statistics with F.batch_norm, or use one process."
        )


class StatisticsCodec:
    """Lets changes to running statistics travel to another rank, by numbering the tensors of these modules."""

    def __init__(self, *modules: Any) -> None:
        layers = [layer for root in modules if isinstance(root, Module) for layer in root.modules()]
        tensors = [value for layer in layers for value in vars(layer).values() if isinstance(value, Tensor)]
        self._tensors: list[Any] = [None, *tensors]  # a layer need not count its batches
        self._numbers = {id(tensor): number for number, tensor in enumerate(self._tensors)}

    def encode(self, statistics: list[RunningUpdate]) -> list[Any]:
        """Replace the mean, the variance and the count of batches in each change by their numbers."""
        if any(id(tensor) not in self._numbers for change in statistics for tensor in change[:3]):
            raise InputError(
                "with several ranks, running statistics must be buffers of the model; use register_buffer. "
                "If they are another module's, such as a teacher's, put that module in state=, or call its eval()"
            )
        return [([self._numbers[id(tensor)] for tensor in change[:3]], change[3:]) for change in statistics]

    def decode(self, encoded: list[Any]) -> list[RunningUpdate]:
        """Turn what another rank has encoded into changes to this rank's tensors."""
        return [RunningUpdate(*(self._tensors[number] for number in numbers), *rest) for numbers, rest in encoded]
