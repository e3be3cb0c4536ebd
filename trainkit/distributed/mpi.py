"""`MpiWorld` is the world of several ranks. Importing this module starts MPI."""

from trainkit.core.tensor import Tensor
from trainkit.distributed.mpi_transport import MpiTransport
from trainkit.distributed.sliced_sum import SlicedSum


class MpiWorld(MpiTransport):
    """These are the ranks that an MPI launcher has started. They exchange messages and add up their gradients."""

    def gradient_sum(self, parameters: list[Tensor], micro_batches: int) -> SlicedSum:
        """Return an empty sum of these parameters' gradients over all ranks."""
        return SlicedSum(self, parameters, micro_batches)
