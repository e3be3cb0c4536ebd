# `make reference` writes this file from the `@public` declarations in trainkit/ops. Do not edit it.
# mypy: disable-error-code="assignment"
from trainkit.ops import (activation as _activation, arithmetic as _arithmetic, autograd as _autograd,
    conversion as _conversion, creation as _creation, filling as _filling, indexing as _indexing, legacy as _legacy,
    linear as _linear, pointwise as _pointwise, reduction as _reduction, sampling as _sampling, shape as _shape)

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
    bitwise_not = __invert__ = _arithmetic.bitwise_not
    """Flip every bit."""
    bitwise_or = __or__ = __ror__ = bitwise_or_ = __ior__ = _arithmetic.bitwise_or
    """Return input | other, bit by bit."""
    bitwise_xor = __xor__ = __rxor__ = bitwise_xor_ = __ixor__ = _arithmetic.bitwise_xor
    """Return input ^ other, bit by bit."""
    ceil = _arithmetic.ceil
    """Round each value up to a whole number."""
    div = __truediv__ = __rtruediv__ = div_ = __itruediv__ = _arithmetic.div
    eq = __eq__ = _arithmetic.eq
    """Return input == other for each pair of values."""
    equal = _arithmetic.equal
    floor = _arithmetic.floor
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
    round = _arithmetic.round
    sign = _arithmetic.sign
    sub = __sub__ = __rsub__ = sub_ = __isub__ = _arithmetic.sub
    backward = _autograd.backward
    register_hook = _autograd.register_hook
    retain_grad = _autograd.retain_grad
    clone = _conversion.clone
    cpu = __pos__ = _conversion.cpu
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
    new_full = _creation.new_full
    """Call `tk.full` with this tensor's dtype, unless `dtype` is given."""
    new_ones = _creation.new_ones
    """Call `tk.ones` with this tensor's dtype, unless `dtype` is given."""
    new_tensor = _creation.new_tensor
    """Call `tk.tensor` with this tensor's dtype, unless `dtype` is given."""
    new_zeros = _creation.new_zeros
    """Call `tk.zeros` with this tensor's dtype, unless `dtype` is given."""
    copy_ = _filling.copy_
    fill_ = _filling.fill_
    normal_ = _filling.normal_
    uniform_ = _filling.uniform_
    zero_ = _filling.zero_
    gather = _indexing.gather
    __getitem__ = _indexing.getitem
    index_select = _indexing.index_select
    nonzero = _indexing.nonzero
    scatter_ = _indexing.scatter_
    __setitem__ = _indexing.setitem
    tril = _indexing.tril
    triu = _indexing.triu
    nelement = _legacy.nelement
    bmm = _linear.bmm
    dot = _linear.dot
    matmul = __matmul__ = __rmatmul__ = _linear.matmul
    mm = _linear.mm
    abs = __abs__ = abs_ = _pointwise.abs
    clamp = clip = clamp_ = _pointwise.clamp
    clamp_max = _pointwise.clamp_max
    clamp_min = _pointwise.clamp_min
    cos = _pointwise.cos
    exp = exp_ = _pointwise.exp
    where = _pointwise.keep_where
    log = log_ = _pointwise.log
    log1p = _pointwise.log1p
    masked_fill = masked_fill_ = _pointwise.masked_fill
    maximum = _pointwise.maximum
    minimum = _pointwise.minimum
    pow = __pow__ = __rpow__ = pow_ = __ipow__ = _pointwise.pow
    rsqrt = _pointwise.rsqrt
    sin = _pointwise.sin
    sqrt = sqrt_ = _pointwise.sqrt
    square = _pointwise.square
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
    chunk = _shape.chunk
    contiguous = _shape.contiguous
    expand = _shape.expand
    expand_as = _shape.expand_as
    flatten = _shape.flatten
    flip = _shape.flip
    movedim = _shape.movedim
    narrow = _shape.narrow
    permute = _shape.permute
    repeat = _shape.repeat
    reshape = _shape.reshape
    reshape_as = _shape.reshape_as
    split = _shape.split
    squeeze = _shape.squeeze
    t = _shape.t
    transpose = _shape.transpose
    unbind = _shape.unbind
    unflatten = _shape.unflatten
    unsqueeze = _shape.unsqueeze
    view = _shape.view
    view_as = _shape.view_as
