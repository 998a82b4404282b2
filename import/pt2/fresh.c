/* PyTorch's operators that, in every overload, give results with storages of their own. It keeps a
 * write to such a result from being a finding. An operator that is missing here and has no
 * descriptor costs a false alarm; tests/import/pt2/aliasing.py holds the list to PyTorch. */
#include <stdio.h>
#include <string.h>

#include "import/pt2/reader.h"

/* Patterns, as for mr_pt2_listed. */
static const char elementwise[] =
    "__and__ __or__ __xor__ __lshift__ __rshift__ abs absolute acos acosh add addcdiv addcmul "
    "angle arc* asin asinh atan atan2 atanh ceil celu clamp* clip copysign cos cosh deg2rad "
    "digamma div divide elu eq erf* exp exp2 expm1 fix float_power floor* fmax fmin fmod frac "
    "frexp gcd ge gelu glu greater* gt hard* heaviside hypot i0 igamma* isclose isfinite isin "
    "isinf isnan isneginf isposinf lcm ldexp le leaky_relu lerp less* lgamma log log10 log1p log2 "
    "log_sigmoid logaddexp* logit lt masked_* maximum minimum mish mul multiply nan_to_num ne neg "
    "negative nextafter not_equal polygamma pow prelu rad2deg reciprocal relu relu6 remainder "
    "round rrelu rsqrt rsub selu sgn sigmoid sign signbit silu sin sinc sinh softplus softshrink "
    "sqrt square sub subtract tan tanh threshold true_divide trunc where xlogy";

static const char *const fresh[] = {
    /* Whole families */
    "*_copy *_scatter *_like *_loss *_norm *_pool[123]d *_pool[123]d_with_indices *_pad[123]d "
    "*_window *_cell _foreach_* *upsample_* bitwise_* logical_* special_* fft_*fft fft_*fft[2n] "
    "fake_quantize_* new_* scatter* index_* conv[123]d conv_* *scaled_dot_product_*",
    elementwise,
    /* Layers and products */
    "*softmax *convolution *embedding_bag _native_multi_head_attention "
    "_native_batch_norm_legit* _transformer_encoder_layer_fwd addbmm addmm addmv addr "
    "affine_grid_generator baddbmm bilinear bmm cdist channel_shuffle col2im cosine_similarity "
    "cross dot embedding ger grid_sampler* gru im2col inner kron linalg_cross linalg_matmul "
    "linalg_vecdot linear lstm matmul max_unpool* mm mv native_dropout outer pairwise_distance "
    "pdist pixel_* rnn_* stft istft tensordot vdot",
    /* Reductions and orders */
    "all amax amin aminmax any argmax argmin argsort argwhere bincount bucketize count_nonzero "
    "cummax cummin cumprod cumsum dist histc kthvalue logcumsumexp logsumexp max mean median min "
    "mode msort nanmean nanmedian nansum nonzero norm prod quantile searchsorted sort std "
    "std_mean sum topk trace var var_mean",
    /* Rearrangements and constructors */
    "[dhv]stack arange bernoulli block_diag cat column_stack concat concatenate constant_pad_nd "
    "diag diag_embed empty* eye fill flip* full gather index linspace logspace multinomial normal "
    "one_hot ones pad rand randint randn randperm repeat repeat_interleave roll rot90 row_stack "
    "scalar_tensor stack take take_along_dim tile tril* triu* zeros",
    /* These give no tensor, and write to none. */
    "_assert_* _linalg_check_errors _print sym_constrain_range*",
};

bool mr_pt2_is_fresh(const char *op)
{
    for (size_t i = 0; i < MR_COUNT(fresh); i++)
        if (mr_pt2_listed(fresh[i], op))
            return true;
    return false;
}

bool mr_pt2_may_overwrite(const char *op, const char *argument)
{
    char name[64];
    int length = (int)strcspn(op, ".");
    length -= length > 1 && op[length - 1] == '_' && op[length - 2] != '_';
    snprintf(name, sizeof name, "%.*s", length, op);
    return mr_pt2_listed(elementwise, name) ||
           mr_pt2_listed("__i*__ bitwise_* logical_* special_* copy", name) ||
           (strcmp(argument, "self") == 0 &&
            mr_pt2_listed("addbmm addmm addmv addr baddbmm cumprod cumsum *softmax tril triu",
                          name));
}
