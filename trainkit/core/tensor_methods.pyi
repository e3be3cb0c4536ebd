# `make reference` writes this file from the `@public` declarations in trainkit/ops. Do not edit it.
# mypy: disable-error-code="assignment"
from trainkit.ops import (activation as _activation, arithmetic as _arithmetic, arranging as _arranging,
    autograd as _autograd, composed_arithmetic as _composed_arithmetic, conversion as _conversion,
    counting as _counting, creation as _creation, diagonals as _diagonals, elimination as _elimination,
    filling as _filling, gamma as _gamma, indexing as _indexing, legacy as _legacy, linear as _linear,
    pointwise as _pointwise, products as _products, reduction as _reduction, sampling as _sampling,
    scattering as _scattering, shape as _shape, special as _special, statistics as _statistics)

class TensorMethods:
    log_softmax = _activation.log_softmax
    relu = relu_ = _activation.relu
    sigmoid = sigmoid_ = _activation.sigmoid
    softmax = _activation.softmax
    tanh = tanh_ = _activation.tanh
    add = __add__ = __radd__ = add_ = __iadd__ = _arithmetic.add
    allclose = _arithmetic.allclose
    bitwise_and = __and__ = __rand__ = bitwise_and_ = __iand__ = _arithmetic.bitwise_and
    """Return input & other, bit by bit."""
    bitwise_not = bitwise_not_ = __invert__ = _arithmetic.bitwise_not
    """Flip every bit."""
    bitwise_or = __or__ = __ror__ = bitwise_or_ = __ior__ = _arithmetic.bitwise_or
    """Return input | other, bit by bit."""
    bitwise_xor = __xor__ = __rxor__ = bitwise_xor_ = __ixor__ = _arithmetic.bitwise_xor
    """Return input ^ other, bit by bit."""
    ceil = ceil_ = _arithmetic.ceil
    """Round each value up to a whole number."""
    div = __truediv__ = __rtruediv__ = div_ = __itruediv__ = _arithmetic.div
    eq = __eq__ = _arithmetic.eq
    """Return input == other for each pair of values."""
    equal = _arithmetic.equal
    floor = floor_ = _arithmetic.floor
    """Round each value down to a whole number."""
    floor_divide = __floordiv__ = __rfloordiv__ = floor_divide_ = __ifloordiv__ = _arithmetic.floor_divide
    """Divide, and round down."""
    ge = __ge__ = _arithmetic.ge
    """Return input >= other for each pair of values."""
    gt = __gt__ = _arithmetic.gt
    """Return input > other for each pair of values."""
    isfinite = _arithmetic.isfinite
    """Return whether each value is neither infinite nor NaN."""
    isinf = _arithmetic.isinf
    """Return whether each value is infinite, of either sign."""
    isnan = _arithmetic.isnan
    """Return whether each value is NaN."""
    le = __le__ = _arithmetic.le
    """Return input <= other for each pair of values."""
    logical_and = _arithmetic.logical_and
    """Return whether both of each pair are nonzero."""
    logical_not = _arithmetic.logical_not
    """Return whether each value is zero."""
    logical_or = _arithmetic.logical_or
    """Return whether either of each pair is nonzero."""
    lt = __lt__ = _arithmetic.lt
    """Return input < other for each pair of values."""
    mul = __mul__ = __rmul__ = mul_ = __imul__ = _arithmetic.mul
    ne = __ne__ = _arithmetic.ne
    """Return input != other for each pair of values."""
    neg = __neg__ = neg_ = _arithmetic.neg
    remainder = __mod__ = __rmod__ = remainder_ = __imod__ = _arithmetic.remainder
    round = round_ = _arithmetic.round
    sign = sign_ = _arithmetic.sign
    sub = __sub__ = __rsub__ = sub_ = __isub__ = _arithmetic.sub
    trunc = trunc_ = _arithmetic.trunc
    broadcast_to = _arranging.broadcast_to
    diff = _arranging.diff
    fliplr = _arranging.fliplr
    flipud = _arranging.flipud
    is_contiguous = _arranging.is_contiguous
    ravel = _arranging.ravel
    repeat_interleave = _arranging.repeat_interleave
    roll = _arranging.roll
    rot90 = _arranging.rot90
    select = _arranging.select
    stride = _arranging.stride
    tensor_split = _arranging.tensor_split
    tile = _arranging.tile
    unfold = _arranging.unfold
    backward = _autograd.backward
    register_hook = _autograd.register_hook
    retain_grad = _autograd.retain_grad
    addcdiv = addcdiv_ = _composed_arithmetic.addcdiv
    addcmul = addcmul_ = _composed_arithmetic.addcmul
    fmod = fmod_ = _composed_arithmetic.fmod
    frac = _composed_arithmetic.frac
    isclose = _composed_arithmetic.isclose
    lerp = lerp_ = _composed_arithmetic.lerp
    logical_xor = _composed_arithmetic.logical_xor
    nan_to_num = nan_to_num_ = _composed_arithmetic.nan_to_num
    reciprocal = reciprocal_ = _composed_arithmetic.reciprocal
    true_divide = _composed_arithmetic.true_divide
    clone = _conversion.clone
    cpu = __pos__ = pin_memory = _conversion.cpu
    double = _conversion.double
    to = type = type_as = _conversion.to
    bfloat16 = _conversion.to_bfloat16
    """Return the tensor as bfloat16, as `to` does."""
    bool = _conversion.to_bool
    """Return the tensor as bool, as `to` does."""
    byte = _conversion.to_byte
    """Return the tensor as uint8, as `to` does."""
    float = _conversion.to_float
    """Return the tensor as float32, as `to` does."""
    half = _conversion.to_half
    """Return the tensor as float16, as `to` does."""
    int = _conversion.to_int
    """Return the tensor as int32, as `to` does."""
    long = _conversion.to_long
    """Return the tensor as int64, as `to` does."""
    short = _conversion.to_short
    """Return the tensor as int16, as `to` does."""
    argwhere = _counting.argwhere
    bincount = _counting.bincount
    histc = _counting.histc
    unique = _counting.unique
    unique_consecutive = _counting.unique_consecutive
    new_empty = _creation.new_empty
    """Call `tk.empty` with this tensor's dtype, unless `dtype` is given."""
    new_full = _creation.new_full
    """Call `tk.full` with this tensor's dtype, unless `dtype` is given."""
    new_ones = _creation.new_ones
    """Call `tk.ones` with this tensor's dtype, unless `dtype` is given."""
    new_tensor = _creation.new_tensor
    """Call `tk.tensor` with this tensor's dtype, unless `dtype` is given."""
    new_zeros = _creation.new_zeros
    """Call `tk.zeros` with this tensor's dtype, unless `dtype` is given."""
    diag = _diagonals.diag
    diag_embed = _diagonals.diag_embed
    diagonal = _diagonals.diagonal
    fill_diagonal_ = _diagonals.fill_diagonal_
    trace = _diagonals.trace
    det = _elimination.det
    inverse = _elimination.inv
    logdet = _elimination.logdet
    slogdet = _elimination.slogdet
    copy_ = _filling.copy_
    fill_ = _filling.fill_
    normal_ = _filling.normal_
    uniform_ = _filling.uniform_
    zero_ = _filling.zero_
    digamma = _gamma.digamma
    lgamma = _gamma.lgamma
    gather = _indexing.gather
    __getitem__ = _indexing.getitem
    index_select = _indexing.index_select
    nonzero = _indexing.nonzero
    scatter_ = _indexing.scatter_
    __setitem__ = _indexing.setitem
    tril = tril_ = _indexing.tril
    triu = triu_ = _indexing.triu
    ndimension = _legacy.ndimension
    nelement = _legacy.nelement
    new = _legacy.new
    bmm = _linear.bmm
    dot = _linear.dot
    matmul = __matmul__ = __rmatmul__ = _linear.matmul
    mm = _linear.mm
    abs = __abs__ = abs_ = _pointwise.abs
    clamp = clip = clamp_ = _pointwise.clamp
    clamp_max = clamp_max_ = _pointwise.clamp_max
    clamp_min = clamp_min_ = _pointwise.clamp_min
    cos = cos_ = _pointwise.cos
    exp = exp_ = _pointwise.exp
    where = _pointwise.keep_where
    log = log_ = _pointwise.log
    log1p = log1p_ = _pointwise.log1p
    masked_fill = masked_fill_ = _pointwise.masked_fill
    maximum = _pointwise.maximum
    minimum = _pointwise.minimum
    pow = __pow__ = __rpow__ = pow_ = __ipow__ = _pointwise.pow
    rsqrt = rsqrt_ = _pointwise.rsqrt
    sin = sin_ = _pointwise.sin
    sqrt = sqrt_ = _pointwise.sqrt
    square = square_ = _pointwise.square
    addmm = addmm_ = _products.addmm
    addmv = _products.addmv
    baddbmm = _products.baddbmm
    cross = _products.cross
    dist = _products.dist
    inner = _products.inner
    kron = _products.kron
    mv = _products.mv
    outer = _products.outer
    all = _reduction.all
    amax = _reduction.amax
    amin = _reduction.amin
    any = _reduction.any
    argmax = _reduction.argmax
    argmin = _reduction.argmin
    argsort = _reduction.argsort
    cumsum = _reduction.cumsum
    logsumexp = _reduction.logsumexp
    max = _reduction.max
    mean = _reduction.mean
    min = _reduction.min
    norm = _reduction.norm
    sort = _reduction.sort
    std = _reduction.std
    sum = _reduction.sum
    topk = _reduction.topk
    var = _reduction.var
    bernoulli = _sampling.bernoulli
    bernoulli_ = _sampling.bernoulli_
    exponential_ = _sampling.exponential_
    log_normal_ = _sampling.log_normal_
    multinomial = _sampling.multinomial
    random_ = _sampling.random_
    index_add = index_add_ = _scattering.index_add
    index_copy = _scattering.index_copy
    index_copy_ = _scattering.index_copy_
    index_fill = index_fill_ = _scattering.index_fill
    index_put = _scattering.index_put
    index_put_ = _scattering.index_put_
    masked_scatter = masked_scatter_ = _scattering.masked_scatter
    masked_select = _scattering.masked_select
    scatter = _scattering.scatter
    scatter_add = scatter_add_ = _scattering.scatter_add
    scatter_reduce = scatter_reduce_ = _scattering.scatter_reduce
    take = _scattering.take
    take_along_dim = _scattering.take_along_dim
    chunk = _shape.chunk
    contiguous = _shape.contiguous
    expand = _shape.expand
    expand_as = _shape.expand_as
    flatten = _shape.flatten
    flip = _shape.flip
    movedim = moveaxis = _shape.movedim
    narrow = _shape.narrow
    permute = _shape.permute
    repeat = _shape.repeat
    reshape = _shape.reshape
    reshape_as = _shape.reshape_as
    split = _shape.split
    squeeze = _shape.squeeze
    squeeze_ = _shape.squeeze_
    t = _shape.t
    transpose = swapaxes = _shape.transpose
    unbind = _shape.unbind
    unflatten = _shape.unflatten
    unsqueeze = _shape.unsqueeze
    unsqueeze_ = _shape.unsqueeze_
    view = _shape.view
    view_as = _shape.view_as
    acos = _special.acos
    acosh = _special.acosh
    asin = _special.asin
    asinh = _special.asinh
    atan = _special.atan
    atan2 = _special.atan2
    atanh = _special.atanh
    cosh = _special.cosh
    deg2rad = _special.deg2rad
    erf = erf_ = _special.erf
    erfc = _special.erfc
    erfinv = erfinv_ = _special.erfinv
    exp2 = _special.exp2
    expm1 = expm1_ = _special.expm1
    hypot = _special.hypot
    log10 = log10_ = _special.log10
    log2 = log2_ = _special.log2
    logaddexp = _special.logaddexp
    logit = _special.logit
    rad2deg = _special.rad2deg
    sinh = _special.sinh
    tan = _special.tan
    xlogy = _special.xlogy
    aminmax = _statistics.aminmax
    corrcoef = _statistics.corrcoef
    count_nonzero = _statistics.count_nonzero
    cov = _statistics.cov
    cummax = _statistics.cummax
    cummin = _statistics.cummin
    cumprod = _statistics.cumprod
    kthvalue = _statistics.kthvalue
    median = _statistics.median
    mode = _statistics.mode
    nanmean = _statistics.nanmean
    nansum = _statistics.nansum
    prod = _statistics.prod
    quantile = _statistics.quantile
