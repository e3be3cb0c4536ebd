# `make reference` writes this file from the `@public` declarations in trainkit/ops. Do not edit it.
from trainkit.ops.activation import (dropout as dropout, dropout2d as dropout2d, gelu as gelu, hardtanh as hardtanh,
    leaky_relu as leaky_relu, log_softmax as log_softmax, relu as relu, relu6 as relu6, sigmoid as sigmoid,
    silu as silu, softmax as softmax, tanh as tanh)
from trainkit.ops.attention import scaled_dot_product_attention as scaled_dot_product_attention
from trainkit.ops.conv import conv1d as conv1d, conv2d as conv2d
from trainkit.ops.conv_transpose import conv_transpose2d as conv_transpose2d
from trainkit.ops.indexing import embedding as embedding, one_hot as one_hot
from trainkit.ops.interpolation import interpolate as interpolate
from trainkit.ops.linear import linear as linear
from trainkit.ops.loss import (binary_cross_entropy_with_logits as binary_cross_entropy_with_logits,
    cross_entropy as cross_entropy, huber_loss as huber_loss, l1_loss as l1_loss, mse_loss as mse_loss,
    nll_loss as nll_loss)
from trainkit.ops.normalization import (batch_norm as batch_norm, group_norm as group_norm, layer_norm as layer_norm,
    local_response_norm as local_response_norm, normalize as normalize, rms_norm as rms_norm)
from trainkit.ops.pooling import (adaptive_avg_pool1d as adaptive_avg_pool1d,
    adaptive_avg_pool2d as adaptive_avg_pool2d, avg_pool1d as avg_pool1d, avg_pool2d as avg_pool2d,
    max_pool1d as max_pool1d, max_pool2d as max_pool2d)
from trainkit.ops.shape import flatten as flatten, pad as pad
