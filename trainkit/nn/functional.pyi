# `make reference` writes this file from the `@public` declarations in trainkit/ops. Do not edit it.
from trainkit.ops.activation import (dropout as dropout, dropout2d as dropout2d, gelu as gelu, hardtanh as hardtanh,
    leaky_relu as leaky_relu, log_softmax as log_softmax, relu as relu, relu6 as relu6, sigmoid as sigmoid,
    silu as silu, softmax as softmax, tanh as tanh)
from trainkit.ops.attention import scaled_dot_product_attention as scaled_dot_product_attention
from trainkit.ops.bags import embedding_bag as embedding_bag
from trainkit.ops.composed_activations import (celu as celu, elu as elu, glu as glu, gumbel_softmax as gumbel_softmax,
    hardshrink as hardshrink, hardsigmoid as hardsigmoid, hardswish as hardswish, logsigmoid as logsigmoid,
    mish as mish, prelu as prelu, selu as selu, softmin as softmin, softplus as softplus, softshrink as softshrink,
    softsign as softsign, tanhshrink as tanhshrink, threshold as threshold)
from trainkit.ops.conv import conv1d as conv1d, conv2d as conv2d
from trainkit.ops.conv_transpose import conv_transpose1d as conv_transpose1d, conv_transpose2d as conv_transpose2d
from trainkit.ops.ctc import ctc_loss as ctc_loss
from trainkit.ops.distances import cosine_similarity as cosine_similarity, pairwise_distance as pairwise_distance
from trainkit.ops.dropping import (alpha_dropout as alpha_dropout, dropout1d as dropout1d, dropout3d as dropout3d,
    feature_alpha_dropout as feature_alpha_dropout)
from trainkit.ops.indexing import embedding as embedding, one_hot as one_hot
from trainkit.ops.interpolation import interpolate as interpolate, upsample as upsample
from trainkit.ops.likelihood_losses import (binary_cross_entropy as binary_cross_entropy,
    gaussian_nll_loss as gaussian_nll_loss, kl_div as kl_div,
    multilabel_soft_margin_loss as multilabel_soft_margin_loss, poisson_nll_loss as poisson_nll_loss)
from trainkit.ops.linear import bilinear as bilinear, linear as linear
from trainkit.ops.loss import (binary_cross_entropy_with_logits as binary_cross_entropy_with_logits,
    cross_entropy as cross_entropy, huber_loss as huber_loss, l1_loss as l1_loss, mse_loss as mse_loss,
    nll_loss as nll_loss, smooth_l1_loss as smooth_l1_loss)
from trainkit.ops.margin_losses import (cosine_embedding_loss as cosine_embedding_loss,
    hinge_embedding_loss as hinge_embedding_loss, margin_ranking_loss as margin_ranking_loss,
    multi_margin_loss as multi_margin_loss, soft_margin_loss as soft_margin_loss,
    triplet_margin_loss as triplet_margin_loss, triplet_margin_with_distance_loss as triplet_margin_with_distance_loss)
from trainkit.ops.max_pooling import (adaptive_max_pool1d as adaptive_max_pool1d,
    adaptive_max_pool2d as adaptive_max_pool2d, adaptive_max_pool3d as adaptive_max_pool3d, max_pool1d as max_pool1d,
    max_pool2d as max_pool2d, max_pool3d as max_pool3d, max_unpool1d as max_unpool1d, max_unpool2d as max_unpool2d,
    max_unpool3d as max_unpool3d)
from trainkit.ops.norm_pooling import lp_pool1d as lp_pool1d, lp_pool2d as lp_pool2d, lp_pool3d as lp_pool3d
from trainkit.ops.normalization import (batch_norm as batch_norm, group_norm as group_norm,
    instance_norm as instance_norm, layer_norm as layer_norm, local_response_norm as local_response_norm,
    normalize as normalize, rms_norm as rms_norm)
from trainkit.ops.patches import (channel_shuffle as channel_shuffle, fold as fold, pixel_shuffle as pixel_shuffle,
    pixel_unshuffle as pixel_unshuffle, unfold as unfold)
from trainkit.ops.pooling import (adaptive_avg_pool1d as adaptive_avg_pool1d,
    adaptive_avg_pool2d as adaptive_avg_pool2d, avg_pool1d as avg_pool1d, avg_pool2d as avg_pool2d)
from trainkit.ops.shape import flatten as flatten, pad as pad
from trainkit.ops.volumes import (adaptive_avg_pool3d as adaptive_avg_pool3d, avg_pool3d as avg_pool3d,
    conv3d as conv3d, conv_transpose3d as conv_transpose3d)
from trainkit.ops.warping import affine_grid as affine_grid, grid_sample as grid_sample
