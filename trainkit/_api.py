"""Everything under `trainkit.`: each name in this module is public. The package imports it on first use.

The ops are not listed, because each declares its own public names. Editors find those in _api_ops.pyi.
"""

# mypy: implicit-reexport
# ruff: noqa: F401
from math import e, inf, nan, pi

from numpy import dtype

from trainkit import (
    amp,
    autograd,
    callbacks,
    data,
    datasets,
    distributions,
    export,
    linalg,
    models,
    nn,
    optim,
    transforms,
    utils,
)
from trainkit.amp import GradScaler
from trainkit.checkpoint import serialization
from trainkit.checkpoint.saving import load, save
from trainkit.compat import accelerator, backends, compiler, cuda, jit, mps, version, xpu
from trainkit.compat.compiler import compile
from trainkit.compat.settings import (
    get_default_device,
    get_default_dtype,
    get_float32_matmul_precision,
    set_default_device,
    set_default_dtype,
    set_float32_matmul_precision,
    set_num_interop_threads,
)
from trainkit.compat.settings import set_default_dtype as set_default_tensor_type
from trainkit.core.determinism import (
    NondeterministicError,
    are_deterministic_algorithms_enabled,
    is_deterministic_algorithms_warn_only_enabled,
    use_deterministic_algorithms,
)
from trainkit.core.dtypes import bfloat16, float16, float32, int8, int16, int32, int64, uint8
from trainkit.core.dtypes import boolean as bool
from trainkit.core.dtypes import float16 as half
from trainkit.core.dtypes import float32 as float
from trainkit.core.dtypes import int16 as short
from trainkit.core.dtypes import int32 as int
from trainkit.core.dtypes import int64 as long
from trainkit.core.limits import finfo, iinfo
from trainkit.core.memory_format import memory_format
from trainkit.core.precision import autocast, is_autocast_enabled
from trainkit.core.random import Generator, get_rng_state, initial_seed, manual_seed, rng, set_rng_state
from trainkit.core.tape import enable_grad, is_grad_enabled, no_grad, set_grad_enabled
from trainkit.core.tape import no_grad as inference_mode
from trainkit.core.tensor import Device as device
from trainkit.core.tensor import Size, Tensor, as_tensor
from trainkit.diagnostics.summary import profile, summary
from trainkit.errors import InputError, RunError, ShapeError
from trainkit.inference.prediction import Predictor, predict
from trainkit.kernels.workers import get_num_threads, set_num_threads
from trainkit.ops import declaration as _declaration
from trainkit.ops.legacy import BoolTensor, ByteTensor, FloatTensor, HalfTensor, IntTensor, LongTensor
from trainkit.run.schedule import Schedule
from trainkit.run.settings import Checkpointing
from trainkit.training.trainer import Trainer

contiguous_format, preserve_format, channels_last, channels_last_3d = memory_format
globals().update(_declaration.DECLARED["tk"])
