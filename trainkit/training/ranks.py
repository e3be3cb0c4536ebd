"""What a run does so that its ranks stay alike."""

import collections
from typing import Any

from trainkit._version import __version__
from trainkit.core.determinism import NUMERICS_VERSION
from trainkit.core.fingerprints import fingerprint
from trainkit.core.running_statistics import RunningUpdate
from trainkit.core.tensor import Tensor
from trainkit.data.sources import Source
from trainkit.distributed import world
from trainkit.errors import InputError, RunError, listing
from trainkit.history import changes
from trainkit.nn.module import Module
from trainkit.run.record import Run
from trainkit.run.settings import FitPlan

_MOST_DIFFERENCES = 5


def check_micro_batches(plan: FitPlan, samples: int) -> None:
    ranks, batch = world().size, min(plan.batch_size, samples)
    if (count := -(-batch // plan.micro_batch_size)) < ranks:
        remedy = f"Set fit.micro_batch_size={batch // ranks}" if batch >= ranks else "Use a larger batch_size"
        raise InputError(
            f"ranks share out a batch's micro-batches, and a batch of {batch} has {count} for {ranks} ranks. "
            f"{remedy}, or start fewer ranks"
        )


def _hashes(model: Module, label: str) -> changes.Setup:
    return {f"{label}{key}": fingerprint({"": value.numpy()})[:12] for key, value in model.state_dict().items()}


def _odd_one_out(own: changes.Setup) -> str | None:
    """How the first rank that is not like most differs from them."""
    setups = world().gather({key: str(text) for key, text in own.items()})
    usual = dict(collections.Counter(tuple(sorted(setup.items())) for setup in setups).most_common(1)[0][0])
    odd = [rank for rank, setup in enumerate(setups) if setup != usual]
    if not odd:
        return None
    found = list(changes.differences(usual, setups[odd[0]]).values())
    found.sort(key=lambda line: line.startswith("the value of"))
    lines = "".join(f"\n  {line}" for line in found[:_MOST_DIFFERENCES])
    return f"rank {listing(odd)} differs from rank {setups.index(usual)}:{lines}\n"


def _describe_samples(sources: dict[str, Source]) -> changes.Setup:
    facts = {part: {"samples": len(source), "fingerprint": source.fingerprint()} for part, source in sources.items()}
    return changes.describe_data(facts)


def _compare(own: changes.Setup) -> None:
    versions = {"trainkit": f"version {__version__}, numerics version {NUMERICS_VERSION}"}
    if difference := _odd_one_out(versions | own):
        raise InputError(f"{difference}Give every rank the same recipe, code, data and version of trainkit")


def check_same_samples(source: Source) -> None:
    if world().size > 1:
        _compare(_describe_samples({"val": source}))


def check_start(run: Run, plan: FitPlan, sources: dict[str, Source]) -> None:
    if world().size > 1:
        setup = changes.describe_setup(run, plan)
        setup |= {"fit.epochs": str(plan.epochs), "metrics": listing(run.score_names(validated=False)[1:])}
        setup |= {"model": "\n".join(f"{name} {_describe(module)}" for name, module in run.model.named_modules())}
        _compare(setup | _describe_samples(sources) | _hashes(run.model, "the value of "))
        check_micro_batches(plan, len(sources["train"]))


def _describe(module: Module) -> str:
    return f"{type(module).__name__}({Module.extra_repr(module)})"


def check_still_alike(model: Module) -> None:
    if world().size > 1 and (difference := _odd_one_out(_hashes(model, ""))):
        raise RunError(
            f"the ranks' models have drifted apart: {difference}A forward that changes a buffer, or a callback that "
            "acts on some ranks only, does that. Keep running statistics with F.batch_norm, or use one process."
        )


class StatisticsCodec:
    """Running updates in a form that can go to another rank: their tensors by number."""

    def __init__(self, *modules: Any) -> None:
        held = (
            value for root in modules if isinstance(root, Module) for m in root.modules() for value in vars(m).values()
        )
        self._tensors: list[Any] = [None, *(value for value in held if isinstance(value, Tensor))]
        self._numbers = {id(tensor): number for number, tensor in enumerate(self._tensors)}

    def encode(self, statistics: list[RunningUpdate]) -> list[Any]:
        """Replace the mean, the variance and the count of batches in each change by their numbers."""
        if any(id(tensor) not in self._numbers for change in statistics for tensor in change[:3]):
            raise InputError("with several ranks, running statistics must be buffers of the model; use register_buffer")
        return [([self._numbers[id(tensor)] for tensor in change[:3]], change[3:]) for change in statistics]

    def decode(self, encoded: list[Any]) -> list[RunningUpdate]:
        """Turn what another rank has encoded into changes to this rank's tensors."""
        return [RunningUpdate(*(self._tensors[number] for number in numbers), *rest) for numbers, rest in encoded]
