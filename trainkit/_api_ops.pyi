# `make reference` writes this file from the `@public` declarations in trainkit/ops. Do not edit it.
from trainkit.ops.activation import (log_softmax as log_softmax, relu as relu, sigmoid as sigmoid, softmax as softmax,
    tanh as tanh)
from trainkit.ops.arithmetic import (add as add, allclose as allclose, div as div, equal as equal, mul as mul,
    neg as neg, remainder as remainder, round as round, sign as sign, sub as sub)
from trainkit.ops.conversion import clone as clone
from trainkit.ops.creation import (arange as arange, empty as empty, eye as eye, from_numpy as from_numpy, full as full,
    linspace as linspace, ones as ones, rand as rand, randint as randint, randn as randn, randperm as randperm,
    tensor as tensor, zeros as zeros)
from trainkit.ops.indexing import (gather as gather, index_select as index_select, nonzero as nonzero, tril as tril,
    triu as triu)
from trainkit.ops.legacy import is_tensor as is_tensor
from trainkit.ops.linear import bmm as bmm, dot as dot, matmul as matmul, mm as mm
from trainkit.ops.pointwise import (abs as abs, clamp as clamp, cos as cos, exp as exp, log as log, log1p as log1p,
    maximum as maximum, minimum as minimum, pow as pow, rsqrt as rsqrt, sin as sin, sqrt as sqrt, square as square,
    where as where)
from trainkit.ops.reduction import (all as all, amax as amax, amin as amin, any as any, argmax as argmax,
    argmin as argmin, argsort as argsort, cumsum as cumsum, logsumexp as logsumexp, max as max, mean as mean,
    min as min, norm as norm, sort as sort, std as std, sum as sum, topk as topk, var as var)
from trainkit.ops.sampling import (bernoulli as bernoulli, multinomial as multinomial, normal as normal,
    randint_like as randint_like)
from trainkit.ops.shape import (cat as cat, chunk as chunk, flatten as flatten, flip as flip, movedim as movedim,
    narrow as narrow, permute as permute, reshape as reshape, split as split, squeeze as squeeze, stack as stack,
    t as t, transpose as transpose, unbind as unbind, unflatten as unflatten, unsqueeze as unsqueeze)
from trainkit.ops import (arithmetic as _arithmetic, creation as _creation, legacy as _legacy, pointwise as _pointwise,
    shape as _shape)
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
ne = _arithmetic.ne
"""Return input != other for each pair of values."""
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
numel = _legacy.nelement
clip = _pointwise.clamp
concat = _shape.cat
