# `make reference` writes this file from the `@public` declarations in trainkit/ops. Do not edit it.
from trainkit.ops.activation import (log_softmax as log_softmax, relu as relu, sigmoid as sigmoid, softmax as softmax,
    tanh as tanh)
from trainkit.ops.arithmetic import (add as add, allclose as allclose, div as div, equal as equal, mul as mul,
    neg as neg, remainder as remainder, round as round, sign as sign, sub as sub, trunc as trunc)
from trainkit.ops.arranging import (atleast_1d as atleast_1d, atleast_2d as atleast_2d,
    broadcast_shapes as broadcast_shapes, broadcast_tensors as broadcast_tensors, broadcast_to as broadcast_to,
    cartesian_prod as cartesian_prod, column_stack as column_stack, diff as diff, dstack as dstack, fliplr as fliplr,
    flipud as flipud, hstack as hstack, meshgrid as meshgrid, ravel as ravel, repeat_interleave as repeat_interleave,
    roll as roll, rot90 as rot90, select as select, tensor_split as tensor_split, tile as tile, vstack as vstack)
from trainkit.ops.composed_arithmetic import (addcdiv as addcdiv, addcmul as addcmul, fmod as fmod, frac as frac,
    isclose as isclose, lerp as lerp, logical_xor as logical_xor, nan_to_num as nan_to_num, reciprocal as reciprocal,
    true_divide as true_divide)
from trainkit.ops.conversion import clone as clone
from trainkit.ops.counting import (argwhere as argwhere, bincount as bincount, bucketize as bucketize, histc as histc,
    isin as isin, searchsorted as searchsorted, unique as unique, unique_consecutive as unique_consecutive)
from trainkit.ops.creation import (arange as arange, empty as empty, eye as eye, from_numpy as from_numpy, full as full,
    linspace as linspace, logspace as logspace, ones as ones, rand as rand, randint as randint, randn as randn,
    randperm as randperm, tensor as tensor, zeros as zeros)
from trainkit.ops.diagonals import (block_diag as block_diag, diag as diag, diag_embed as diag_embed,
    diagonal as diagonal, trace as trace, tril_indices as tril_indices, triu_indices as triu_indices)
from trainkit.ops.distances import cosine_similarity as cosine_similarity
from trainkit.ops.einsum import einsum as einsum, tensordot as tensordot
from trainkit.ops.elimination import det as det, logdet as logdet, slogdet as slogdet
from trainkit.ops.gamma import digamma as digamma, lgamma as lgamma
from trainkit.ops.indexing import (gather as gather, index_select as index_select, nonzero as nonzero, tril as tril,
    triu as triu)
from trainkit.ops.legacy import is_floating_point as is_floating_point, is_tensor as is_tensor
from trainkit.ops.linear import bmm as bmm, dot as dot, matmul as matmul, mm as mm
from trainkit.ops.pointwise import (abs as abs, clamp as clamp, clamp_max as clamp_max, clamp_min as clamp_min,
    cos as cos, exp as exp, log as log, log1p as log1p, masked_fill as masked_fill, maximum as maximum,
    minimum as minimum, pow as pow, rsqrt as rsqrt, sin as sin, sqrt as sqrt, square as square, where as where)
from trainkit.ops.products import (addmm as addmm, addmv as addmv, baddbmm as baddbmm, cdist as cdist, cross as cross,
    dist as dist, inner as inner, kron as kron, mv as mv, outer as outer)
from trainkit.ops.reduction import (all as all, amax as amax, amin as amin, any as any, argmax as argmax,
    argmin as argmin, argsort as argsort, cumsum as cumsum, logsumexp as logsumexp, max as max, mean as mean,
    min as min, norm as norm, sort as sort, std as std, sum as sum, topk as topk, var as var)
from trainkit.ops.sampling import (bernoulli as bernoulli, multinomial as multinomial, normal as normal,
    randint_like as randint_like)
from trainkit.ops.scattering import (index_add as index_add, index_copy as index_copy, index_fill as index_fill,
    index_put as index_put, masked_scatter as masked_scatter, masked_select as masked_select, scatter as scatter,
    scatter_add as scatter_add, scatter_reduce as scatter_reduce, take as take, take_along_dim as take_along_dim)
from trainkit.ops.shape import (cat as cat, chunk as chunk, flatten as flatten, flip as flip, movedim as movedim,
    narrow as narrow, permute as permute, reshape as reshape, split as split, squeeze as squeeze, stack as stack,
    t as t, transpose as transpose, unbind as unbind, unflatten as unflatten, unsqueeze as unsqueeze)
from trainkit.ops.special import (acos as acos, acosh as acosh, asin as asin, asinh as asinh, atan as atan,
    atan2 as atan2, atanh as atanh, cosh as cosh, deg2rad as deg2rad, erf as erf, erfc as erfc, erfinv as erfinv,
    exp2 as exp2, expm1 as expm1, hypot as hypot, log10 as log10, log2 as log2, logaddexp as logaddexp, logit as logit,
    rad2deg as rad2deg, sinh as sinh, tan as tan, xlogy as xlogy)
from trainkit.ops.statistics import (aminmax as aminmax, corrcoef as corrcoef, count_nonzero as count_nonzero,
    cov as cov, cummax as cummax, cummin as cummin, cumprod as cumprod, kthvalue as kthvalue, median as median,
    mode as mode, nanmean as nanmean, nansum as nansum, prod as prod, quantile as quantile, std_mean as std_mean,
    var_mean as var_mean)
from trainkit.ops import (arithmetic as _arithmetic, creation as _creation, elimination as _elimination,
    legacy as _legacy, pointwise as _pointwise, products as _products, shape as _shape, special as _special)
bitwise_and = _arithmetic.bitwise_and
"""Return input & other, bit by bit."""
bitwise_not = _arithmetic.bitwise_not
"""Flip every bit."""
bitwise_or = _arithmetic.bitwise_or
"""Return input | other, bit by bit."""
bitwise_xor = _arithmetic.bitwise_xor
"""Return input ^ other, bit by bit."""
ceil = _arithmetic.ceil
"""Round each value up to a whole number."""
divide = _arithmetic.div
eq = _arithmetic.eq
"""Return input == other for each pair of values."""
floor = _arithmetic.floor
"""Round each value down to a whole number."""
floor_divide = _arithmetic.floor_divide
"""Divide, and round down."""
ge = _arithmetic.ge
"""Return input >= other for each pair of values."""
gt = _arithmetic.gt
"""Return input > other for each pair of values."""
isfinite = _arithmetic.isfinite
"""Return whether each value is neither infinite nor NaN."""
isinf = _arithmetic.isinf
"""Return whether each value is infinite, of either sign."""
isnan = _arithmetic.isnan
"""Return whether each value is NaN."""
le = _arithmetic.le
"""Return input <= other for each pair of values."""
logical_and = _arithmetic.logical_and
"""Return whether both of each pair are nonzero."""
logical_not = _arithmetic.logical_not
"""Return whether each value is zero."""
logical_or = _arithmetic.logical_or
"""Return whether either of each pair is nonzero."""
lt = _arithmetic.lt
"""Return input < other for each pair of values."""
multiply = _arithmetic.mul
ne = _arithmetic.ne
"""Return input != other for each pair of values."""
subtract = _arithmetic.sub
empty_like = _creation.empty_like
"""Call `empty` with the input's shape and, unless `dtype` is given, its dtype."""
full_like = _creation.full_like
"""Call `full` with the input's shape and, unless `dtype` is given, its dtype."""
ones_like = _creation.ones_like
"""Call `ones` with the input's shape and, unless `dtype` is given, its dtype."""
rand_like = _creation.rand_like
"""Call `rand` with the input's shape and, unless `dtype` is given, its dtype."""
randn_like = _creation.randn_like
"""Call `randn` with the input's shape and, unless `dtype` is given, its dtype."""
zeros_like = _creation.zeros_like
"""Call `zeros` with the input's shape and, unless `dtype` is given, its dtype."""
inverse = _elimination.inv
numel = _legacy.nelement
clip = _pointwise.clamp
ger = _products.outer
concat = concatenate = _shape.cat
moveaxis = _shape.movedim
swapaxes = _shape.transpose
arccos = _special.acos
arccosh = _special.acosh
arcsin = _special.asin
arcsinh = _special.asinh
arctan = _special.atan
arctan2 = _special.atan2
arctanh = _special.atanh
