/* Attention and rotary position embedding. Both see their operands as [batch, head, position,
 * feature], whether those come so or as [batch, position, head * feature]. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/checked.h"
#include "engine/graph/convert.h"
#include "engine/kernels/maths.h"
#include "engine/kernels/rows.h"
#include "engine/op/loops/copy.h"
#include "engine/op/loops/product.h"
#include "engine/op/operand_domain.h"
#include "engine/op/shape_helpers.h"

enum {
    BATCH,
    HEAD,
    POSITION,
    FEATURE
};

enum {
    QUERY,
    KEY,
    VALUE,
    MASK,
    PAST_KEY,
    PAST_VALUE,
    KEY_COUNTS
};

/* The points at which the scores can be handed out as result 3. */
enum {
    SCALED,
    CAPPED,
    MASKED,
    NORMALISED
};

static mr_status split_heads(mr_shape *out, const mr_call *call, int slot, const char *attr,
                             mr_error *err)
{
    const mr_shape *shape = &call->in[slot]->shape;
    const int64_t heads = mr_node_int(call->node, attr, 0);
    *out = *shape;
    if (shape->rank == 4)
        return MR_OK;
    MR_TRY(mr_expect(call, slot, MR_ANY_TYPE, 3, err));
    const int64_t width = shape->dims[2];
    if (heads <= 0 || (width >= 0 && width % heads != 0))
        return mr_fail(err, MR_INVALID, "%s=%" PRId64 " does not suit %s", attr, heads,
                       mr_shape_label(shape).text);
    *out = (mr_shape){
        4, {shape->dims[0], heads, shape->dims[1], width < 0 ? MR_UNKNOWN : width / heads}};
    return MR_OK;
}

static mr_layout heads_layout(const mr_array *array, const mr_shape *heads)
{
    const mr_layout dense = mr_layout_dense(&array->shape);
    if (array->shape.rank == 4)
        return dense;
    return (mr_layout){0, {dense.strides[0], heads->dims[FEATURE], dense.strides[1], 1}};
}

typedef struct attention {
    mr_shape heads[3];   /* of the query, key and value */
    mr_shape present[3]; /* the same, after the past */
    int64_t past;
    mr_shape scores;
} attention;

static mr_status check_mask(const attention *work, const mr_call *call, mr_error *err)
{
    const mr_array *mask = mr_call_input(call, MASK);
    if (!mask)
        return MR_OK;
    MR_TRY(mr_expect(call, MASK, MR_NUMBERS | MR_ONLY(MR_BOOL), MR_ANY_SHAPE, err));
    MR_TRY(mr_expect_min_rank(call, MASK, 1, err));
    mr_shape padded = mask->shape;
    int64_t *keys = &padded.dims[padded.rank - 1];
    if (*keys < work->scores.dims[3])
        *keys = 1;
    if (!mr_shape_broadcasts(&padded, &work->scores))
        return mr_fail(err, MR_INVALID, "the mask %s does not suit scores of shape %s",
                       mr_array_label(mask).text, mr_shape_label(&work->scores).text);
    return MR_OK;
}

static mr_status read_attention(attention *out, const mr_call *call, mr_error *err)
{
    *out = (attention){0};
    for (int slot = QUERY; slot <= VALUE; slot++) {
        MR_TRY(mr_expect(call, slot, slot == KEY ? MR_ONLY(call->in[QUERY]->dtype) : MR_FLOATS,
                         call->in[QUERY]->shape.rank, err));
        MR_TRY(split_heads(&out->heads[slot], call, slot,
                           slot == QUERY ? "q_num_heads" : "kv_num_heads", err));
    }
    int64_t *q = out->heads[QUERY].dims;
    int64_t *k = out->heads[KEY].dims;
    int64_t *v = out->heads[VALUE].dims;
    if (!mr_dim_merge(&q[BATCH], k[BATCH]) || !mr_dim_merge(&q[BATCH], v[BATCH]) ||
        !mr_dim_merge(&q[FEATURE], k[FEATURE]) || !mr_dim_merge(&k[HEAD], v[HEAD]) ||
        !mr_dim_merge(&k[POSITION], v[POSITION]) || k[HEAD] == 0 ||
        (q[HEAD] > 0 && k[HEAD] > 0 && q[HEAD] % k[HEAD] != 0))
        return mr_fail(err, MR_INVALID, "the query %s, key %s and value %s do not go together",
                       mr_shape_label(&call->in[QUERY]->shape).text,
                       mr_shape_label(&call->in[KEY]->shape).text,
                       mr_shape_label(&call->in[VALUE]->shape).text);
    if (!mr_call_input(call, PAST_KEY) != !mr_call_input(call, PAST_VALUE))
        return mr_fail(err, MR_INVALID, "past keys and past values must be given together");
    if (mr_node_int(call->node, "left_window_size", -1) < -1 ||
        mr_node_int(call->node, "right_window_size", -1) < -1)
        return mr_fail(err, MR_INVALID, "the size of a window cannot be less than -1");
    MR_TRY(mr_expect(call, PAST_KEY, MR_FLOATS, 4, err));
    out->past = mr_call_input(call, PAST_KEY) ? call->in[PAST_KEY]->shape.dims[POSITION] : 0;
    for (int slot = KEY; slot <= VALUE; slot++) {
        mr_shape *shape = &out->present[slot];
        *shape = out->heads[slot];
        shape->dims[POSITION] = out->past;
        MR_TRY(mr_expect(call, slot - KEY + PAST_KEY, MR_ONLY(call->in[slot]->dtype), 4, err));
        MR_TRY(mr_expect_shape(call, slot - KEY + PAST_KEY, *shape, err));
        MR_TRY(mr_dim_sum(&shape->dims[POSITION], out->past, k[POSITION], err));
    }
    out->scores = (mr_shape){4, {q[BATCH], q[HEAD], q[POSITION], out->present[KEY].dims[POSITION]}};
    MR_TRY(mr_expect(call, KEY_COUNTS, MR_INDEX_TYPES, 1, err));
    MR_TRY(mr_expect_shape(call, KEY_COUNTS, (mr_shape){1, {q[BATCH]}}, err));
    return check_mask(out, call, err);
}

static mr_status supports_attention(const mr_call *call, mr_error *err)
{
    const int64_t mode = mr_node_int(call->node, "qk_matmul_output_mode", SCALED);
    const mr_dtype query = call->in[QUERY]->dtype;
    if (mode < SCALED || mode > NORMALISED)
        return mr_fail(err, MR_UNSUPPORTED, "qk_matmul_output_mode=%" PRId64, mode);
    if (query != MR_DTYPE_UNKNOWN)
        MR_TRY(mr_supports_input_dtype(
            call, VALUE, query == MR_F64 ? MR_ONLY(MR_F64) : MR_FLOATS & ~MR_ONLY(MR_F64), err));
    return mr_supports_attr_dtype(call, "softmax_precision", MR_FLOATS, err);
}

static void attention_types(mr_call *call)
{
    if (mr_call_output(call, VALUE))
        call->out[VALUE]->dtype = call->in[VALUE]->dtype;
}

static mr_status infer_attention(mr_call *call, mr_error *err)
{
    attention work;
    MR_TRY(read_attention(&work, call, err));
    mr_shape y = work.heads[QUERY];
    y.dims[FEATURE] = work.heads[VALUE].dims[FEATURE];
    if (call->in[QUERY]->shape.rank == 3) {
        MR_TRY(mr_dim_times(&y.dims[FEATURE], y.dims[HEAD], y.dims[FEATURE], err));
        y = (mr_shape){3, {y.dims[BATCH], y.dims[POSITION], y.dims[FEATURE]}};
    }
    const mr_shape shapes[] = {y, work.present[KEY], work.present[VALUE], work.scores};
    for (int slot = 0; slot < (int)MR_COUNT(shapes); slot++) {
        if (mr_call_output(call, slot))
            call->out[slot]->shape = shapes[slot];
    }
    return MR_OK;
}

/* One matrix for each query head: the keys, transposed, or the values, with their past. */
static mr_status stack_present(mr_array *out, const attention *work, int slot, mr_call *call,
                               mr_error *err)
{
    mr_pool *pool = call->runtime->pool;
    const mr_array *fresh = call->in[slot];
    const mr_array *past = mr_call_input(call, slot - KEY + PAST_KEY);
    const size_t size = mr_dtype_size(fresh->dtype);
    mr_array present;
    if (mr_call_output(call, slot))
        present = *call->out[slot];
    else
        MR_TRY(mr_scratch_array(&present, call, fresh->dtype, &work->present[slot], err));
    const mr_layout from = heads_layout(fresh, &work->heads[slot]);
    mr_layout to = mr_layout_dense(&present.shape);
    if (past)
        mr_loop_copy(pool, present.data, &to, past->data, NULL, &past->shape, size);
    to.offset = work->past * to.strides[POSITION];
    mr_loop_copy(pool, present.data, &to, fresh->data, &from, &work->heads[slot], size);

    const int64_t *dims = present.shape.dims;
    const int rows = slot == KEY ? FEATURE : POSITION;
    const int columns = slot == KEY ? POSITION : FEATURE;
    const mr_shape shared = {
        5,
        {dims[BATCH], dims[HEAD], work->scores.dims[HEAD] / dims[HEAD], dims[rows], dims[columns]}};
    const mr_layout repeat = {
        0, {to.strides[BATCH], to.strides[HEAD], 0, to.strides[rows], to.strides[columns]}};
    const mr_shape stack = {3, {mr_shape_product(&shared, 0, 3), dims[rows], dims[columns]}};
    MR_TRY(mr_scratch_array(out, call, fresh->dtype, &stack, err));
    mr_loop_copy(pool, out->data, NULL, present.data, &repeat, &shared, size);
    return MR_OK;
}

typedef struct scoring {
    const mr_call *call;
    const attention *work;
    const mr_array *scores;
    const double *mask;
    double *rows; /* one for each thread */
    bool *blind;  /* for each row, whether it may attend to no key */
    bool precise; /* softmax is done here, in float64 */
} scoring;

typedef struct key_range {
    int64_t first;
    int64_t end;
} key_range;

/* The keys that padding, causality and the window leave to a query. The queries are the last of
 * the keys that count, so the first one's position may be negative. */
static key_range visible_keys(const scoring *job, int64_t batch, int64_t query)
{
    const mr_node *node = job->call->node;
    const int64_t *dims = job->work->scores.dims;
    const mr_array *counts = mr_call_input(job->call, KEY_COUNTS);
    key_range keys = {0, dims[3]};
    int64_t position = job->work->past + query;
    if (counts) {
        const int64_t count = mr_get_int(counts->data, counts->dtype, batch);
        keys.end = mr_max(mr_min(count, keys.end), 0);
        if (!mr_call_input(job->call, PAST_KEY))
            position += mr_max(count, 0) - dims[POSITION];
    }
    const int64_t left = mr_node_int(node, "left_window_size", -1);
    const int64_t right =
        mr_node_int(node, "is_causal", 0) ? 0 : mr_node_int(node, "right_window_size", -1);
    if (left >= 0 && left < position)
        keys.first = position - left;
    if (right >= 0 && right < keys.end - position)
        keys.end = position + right + 1;
    return keys;
}

/* Returns whether any key is left. */
static bool apply_mask(double *values, const scoring *job, int64_t row)
{
    const mr_call *call = job->call;
    const int64_t *dims = job->work->scores.dims;
    const int64_t index[] = {row / dims[POSITION] / dims[HEAD], row / dims[POSITION] % dims[HEAD],
                             row % dims[POSITION]};
    const mr_array *mask = mr_call_input(call, MASK);
    key_range keys = visible_keys(job, index[BATCH], index[POSITION]);
    bool any = !mask && keys.first < keys.end;
    if (mask) {
        mr_layout layout = mr_layout_dense(&mask->shape);
        mr_layout_broadcast(&layout, &mask->shape, &job->work->scores);
        const double *bias = job->mask;
        for (int axis = BATCH; axis <= POSITION; axis++)
            bias += index[axis] * layout.strides[axis];
        /* Before opset 24 a short last axis could only be broadcast; since then it is padded. */
        if (call->node->opset >= 24 || layout.strides[3] != 0)
            keys.end = mr_min(keys.end, mask->shape.dims[mask->shape.rank - 1]);
        for (int64_t i = keys.first; i < keys.end; i++) {
            double term = bias[i * layout.strides[3]];
            if (mask->dtype == MR_BOOL)
                term = term != 0 ? 0 : -INFINITY;
            values[i] += term;
            any |= term != -INFINITY;
        }
    }
    for (int64_t i = 0; i < dims[3]; i++)
        if (i < keys.first || i >= keys.end)
            values[i] = -INFINITY;
    return any;
}

static void hand_out(const scoring *job, int stage, const double *values, int64_t row)
{
    const mr_array *out = mr_call_output(job->call, 3);
    const int64_t count = job->work->scores.dims[3];
    if (out && mr_node_int(job->call->node, "qk_matmul_output_mode", SCALED) == stage)
        mr_convert(mr_element(out, row * count), out->dtype, values, MR_F64, count);
}

static void score_rows(void *context, int64_t begin, int64_t end, int worker)
{
    const scoring *job = context;
    const mr_node *node = job->call->node;
    const mr_dtype dtype = job->scores->dtype;
    const int64_t count = job->work->scores.dims[3];
    const double cap = mr_node_float(node, "softcap", 0);
    const double scale = mr_node_attr(node, "scale")
                             ? mr_node_float(node, "scale", 1)
                             : 1 / sqrt((double)job->work->heads[QUERY].dims[FEATURE]);
    double *values = job->rows + worker * count;
    for (int64_t row = begin; row < end; row++) {
        void *scores = mr_element(job->scores, row * count);
        mr_convert(values, MR_F64, scores, dtype, count);
        for (int64_t i = 0; i < count; i++)
            values[i] *= scale;
        hand_out(job, SCALED, values, row);
        for (int64_t i = 0; cap > 0 && i < count; i++)
            values[i] = cap * mr_tanh(values[i] / cap);
        hand_out(job, CAPPED, values, row);
        job->blind[row] = !apply_mask(values, job, row);
        hand_out(job, MASKED, values, row);
        if (job->precise) {
            const double normaliser = mr_log_sum_exp(values, count, 1);
            for (int64_t i = 0; i < count; i++)
                values[i] = mr_exp(values[i] - normaliser);
        }
        mr_convert(scores, dtype, values, MR_F64, count);
    }
}

/* Turns the products of queries and keys into weights. */
static mr_status weigh(const mr_array *scores, const attention *work, const mr_call *call,
                       mr_error *err)
{
    mr_pool *pool = call->runtime->pool;
    const int64_t count = work->scores.dims[3];
    if (mr_shape_count(&scores->shape) == 0)
        return MR_OK;
    const int64_t rows = mr_shape_count(&scores->shape) / count;
    scoring job = {.call = call,
                   .work = work,
                   .scores = scores,
                   .precise = scores->dtype == MR_F64 ||
                              mr_attr_dtype(call, "softmax_precision", MR_F32) == MR_F64};
    mr_array buffers;
    MR_TRY(mr_input_as(&job.mask, call, MASK, MR_F64, err));
    MR_TRY(mr_scratch_array(&buffers, call, MR_F64, &(mr_shape){2, {mr_pool_threads(pool), count}},
                            err));
    job.rows = buffers.data;
    MR_TRY(mr_scratch_array(&buffers, call, MR_BOOL, &(mr_shape){1, {rows}}, err));
    job.blind = buffers.data;
    mr_pool_for(pool, rows, 32 * count, score_rows, &job);
    if (!job.precise)
        mr_softmax_rows(scores->data, scores->data, rows, count, false, pool);
    for (int64_t row = 0; row < rows; row++)
        if (job.blind[row])
            memset(mr_element(scores, row * count), 0,
                   (size_t)count * mr_dtype_size(scores->dtype));
    if (mr_call_output(call, 3) &&
        mr_node_int(call->node, "qk_matmul_output_mode", SCALED) == NORMALISED)
        mr_loop_copy_all(pool, call->out[3], scores);
    return MR_OK;
}

static mr_status run_attention(mr_call *call, mr_error *err)
{
    const mr_array *q = call->in[QUERY];
    const mr_array *y = mr_call_output(call, 0);
    const size_t size = mr_dtype_size(q->dtype);
    attention work;
    mr_array stacks[3];
    mr_array scores;
    mr_array mixed;
    MR_TRY(read_attention(&work, call, err));
    mr_shape heads = work.heads[QUERY];
    const mr_shape stack = {
        3, {mr_shape_product(&heads, 0, 2), heads.dims[POSITION], heads.dims[FEATURE]}};
    mr_layout layout = heads_layout(q, &heads);
    MR_TRY(mr_scratch_array(&stacks[QUERY], call, q->dtype, &stack, err));
    mr_loop_copy(call->runtime->pool, stacks[QUERY].data, NULL, q->data, &layout, &heads, size);
    MR_TRY(stack_present(&stacks[KEY], &work, KEY, call, err));
    MR_TRY(stack_present(&stacks[VALUE], &work, VALUE, call, err));
    MR_TRY(mr_loop_product(&scores, &stacks[QUERY], &stacks[KEY], call, err));
    MR_TRY(weigh(&scores, &work, call, err));
    if (!y)
        return MR_OK;
    MR_TRY(mr_loop_product(&mixed, &scores, &stacks[VALUE], call, err));
    heads.dims[FEATURE] = work.heads[VALUE].dims[FEATURE];
    layout = heads_layout(y, &heads);
    mr_loop_copy(call->runtime->pool, y->data, &layout, mixed.data, NULL, &heads, size);
    return MR_OK;
}

static int64_t rotated_features(const mr_call *call, const mr_shape *heads)
{
    const int64_t count = mr_node_int(call->node, "rotary_embedding_dim", 0);
    return count != 0 ? count : heads->dims[FEATURE];
}

static mr_status infer_rotary(mr_call *call, mr_error *err)
{
    mr_shape heads;
    MR_TRY(mr_call_same_types(call, 0, 3, err));
    MR_TRY(split_heads(&heads, call, 0, "num_heads", err));
    const int64_t rotated = rotated_features(call, &heads);
    const int64_t features = heads.dims[FEATURE];
    if (features >= 0 && (rotated < 0 || rotated > features || rotated % 2 != 0))
        return mr_fail(err, MR_INVALID, "cannot rotate %" PRId64 " of %" PRId64 " features",
                       rotated, features);
    const int64_t pairs = rotated < 0 ? MR_UNKNOWN : rotated / 2;
    const mr_shape table = {2, {MR_UNKNOWN, pairs}};
    const mr_shape each = {3, {heads.dims[BATCH], heads.dims[POSITION], pairs}};
    MR_TRY(mr_expect_shape(call, 1, mr_call_input(call, 3) ? table : each, err));
    MR_TRY(mr_expect_shape(call, 2, call->in[1]->shape, err));
    MR_TRY(mr_expect(call, 3, MR_INDEX_TYPES, 2, err));
    MR_TRY(mr_expect_shape(call, 3, (mr_shape){2, {heads.dims[BATCH], heads.dims[POSITION]}}, err));
    return mr_infer_same_shape(call, err);
}

static mr_status run_rotary(mr_call *call, mr_error *err)
{
    const mr_array *ids = mr_call_input(call, 3);
    const mr_array *y = call->out[0];
    mr_shape heads;
    MR_TRY(split_heads(&heads, call, 0, "num_heads", err));
    const mr_layout layout = heads_layout(y, &heads);
    const int64_t length = heads.dims[POSITION];
    const int64_t pairs = rotated_features(call, &heads) / 2;
    const bool interleaved = mr_node_int(call->node, "interleaved", 0) != 0;
    const int64_t partner = interleaved ? 1 : pairs;
    mr_loop_copy_all(call->runtime->pool, y, call->in[0]);
    for (int64_t token = 0; token < heads.dims[BATCH] * length; token++) {
        int64_t angle = token;
        if (ids)
            MR_TRY(mr_index(&angle, mr_get_int(ids->data, ids->dtype, token),
                            call->in[1]->shape.dims[0], err));
        const float *cosines = mr_element(call->in[1], angle * pairs);
        const float *sines = mr_element(call->in[2], angle * pairs);
        for (int64_t head = 0; head < heads.dims[HEAD]; head++) {
            float *x =
                mr_element(y, token / length * layout.strides[BATCH] + head * layout.strides[HEAD] +
                                  token % length * layout.strides[POSITION]);
            for (int64_t i = 0; i < pairs; i++, x += interleaved ? 2 : 1) {
                const float real = x[0];
                x[0] = cosines[i] * real - sines[i] * x[partner];
                x[partner] = sines[i] * real + cosines[i] * x[partner];
            }
        }
    }
    return MR_OK;
}

/* Under a causal mask the queries are the last of the keys that count, so there must be as many. */
static mr_values key_counts(const mr_domain_query *q)
{
    const int64_t keys = mr_operand_extent(q->node, KEY, -2);
    const int64_t queries = mr_operand_extent(q->node, QUERY, -2);
    return mr_values_between(mr_node_int(q->node, "is_causal", 0) ? mr_min(queries, keys) : 1,
                             keys);
}

const mr_op mr_ops_attention[] = {
    {.name = "Attention",
     .since = 23,
     .min_inputs = 3,
     .max_inputs = 7,
     .max_outputs = 4,
     .attrs = "is_causal:i kv_num_heads:i q_num_heads:i qk_matmul_output_mode:i scale:f softcap:f "
              "softmax_precision:i left_window_size:i right_window_size:i",
     .dtypes = MR_FLOATS,
     .flags = MR_OP_WIDENS,
     .corrected_in = 2,
     .corrected_for = "softcap, is_causal with nonpad_kv_seqlen, qk_matmul_output_mode 1, or a "
                      "wholly masked row",
     .supports = supports_attention,
     .result_types = attention_types,
     .infer = infer_attention,
     .run = run_attention,
     MR_DOMAINS({MR_OPERAND(KEY_COUNTS), .rule = key_counts})},
    {.name = "RotaryEmbedding",
     .since = 23,
     .min_inputs = 3,
     .max_inputs = 4,
     .attrs = "interleaved:i num_heads:i rotary_embedding_dim:i",
     .dtypes = MR_ONLY(MR_F32) | MR_HALVES,
     .flags = MR_OP_WIDENS,
     .infer = infer_rotary,
     .run = run_rotary,
     MR_DOMAINS({MR_OPERAND(3), MR_INDICES, .of = 1})},
    {0},
};
