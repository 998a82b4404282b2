/* Seeded inputs. Each input has a stream of its own, so adding an input to a model leaves the
 * others as they were, and only exact arithmetic is used, so every machine draws the same. */
#include "import/model.h"
#include "verify/arrays/inputs.h"

#include <math.h>
#include <string.h>

#include "base/checked.h"
#include "base/hint.h"
#include "base/random.h"
#include "engine/graph/convert.h"
#include "engine/kernels/host.h"
#include "verify/arrays/usage.h"

enum {
    SEQUENCE_LENGTH = 2,
    SMALL = 9 /* the largest magnitude of a wide integer that nothing restricts */
};

static uint64_t stream_for(uint64_t seed, const char *name)
{
    for (; *name; name++)
        seed = mr_random_bits(&seed) ^ (unsigned char)*name;
    return seed;
}

/* Nearly normal with variance 1: the sum of four uniform numbers. Never zero. */
static double draw_normal(uint64_t *state)
{
    const uint64_t bits = mr_random_bits(state);
    const uint64_t sum =
        (bits & 0xffff) + (bits >> 16 & 0xffff) + (bits >> 32 & 0xffff) + (bits >> 48);
    return ((double)sum - 131070.5) / 37837.0;
}

static double draw_between(uint64_t *state, mr_values range, bool whole)
{
    const double share = (double)(mr_random_bits(state) >> 11) * 0x1p-53;
    if (!whole)
        return range.low + share * (range.high - range.low);
    const double low = ceil(range.low);
    return low + floor(share * (fmax(floor(range.high), low) - low + 1));
}

/* All that a narrow type can hold; for a wide one, as much as a double holds exactly. */
static mr_values whole_range(mr_dtype dtype)
{
    const int bits = dtype == MR_BOOL ? 1 : mr_dtype_bits(dtype);
    const double count = (double)((int64_t)1 << (bits < 53 ? bits : 53));
    if (mr_dtype_in(dtype, MR_SIGNED | MR_ONLY(MR_I4) | MR_ONLY(MR_I2)))
        return (mr_values){.kind = MR_VALUES_RANGE, -count / 2, count / 2 - 1};
    return (mr_values){.kind = MR_VALUES_RANGE, 0, count - 1};
}

/* Bytes are pixels or quantised values and take their whole range. Wider integers stay small. */
static mr_values integer_values(mr_values values, mr_dtype dtype)
{
    if (values.kind == MR_VALUES_ANY)
        values = mr_dtype_bits(dtype) <= 8 ? whole_range(dtype)
                                           : (mr_values){.kind = MR_VALUES_RANGE, -SMALL, SMALL};
    if (values.kind == MR_VALUES_RANGE) {
        const mr_values limits = whole_range(dtype);
        values.low = fmin(fmax(values.low, limits.low), limits.high);
        values.high = fmin(values.high, limits.high);
    }
    return values;
}

static double element(uint64_t *state, mr_values values, bool whole, int64_t index, int64_t count)
{
    switch (values.kind) {
    case MR_VALUES_RANGE:
        return draw_between(state, values, whole);
    case MR_VALUES_AXES:
        return (double)index;
    case MR_VALUES_NEW_SHAPE:
        return index == 0 ? -1 : 1;
    case MR_VALUES_DIMS:
        index += values.shape->rank - count;
        return index < 0 ? 1 : (double)mr_max(values.shape->dims[index], 1);
    case MR_VALUES_PARTS:
        return floor(values.high * (double)(index + 1) / (double)count) -
               floor(values.high * (double)index / (double)count);
    default:
        return draw_normal(state);
    }
}

/* As for a padded batch: the last quarter of each row is masked out. */
static void fill_mask(mr_array *array, int64_t count)
{
    const int64_t length = array->shape.rank ? array->shape.dims[array->shape.rank - 1] : 1;
    for (int64_t i = 0; i < count; i++)
        mr_set_double(array->data, array->dtype, i, i % length < length - length / 4);
}

/* An in-place Relu changes nothing on positive data, so even a tiny array gets both signs. */
static void ensure_both_signs(mr_array *array, int64_t count)
{
    const bool negative = mr_get_double(array->data, array->dtype, 0) < 0;
    for (int64_t i = 1; i < count; i++)
        if ((mr_get_double(array->data, array->dtype, i) < 0) != negative)
            return;
    mr_set_double(array->data, array->dtype, count - 1, negative ? 1 : -1);
}

static void fill(mr_array *array, const char *name, mr_values values, uint64_t *state)
{
    const int64_t count = mr_shape_count(&array->shape);
    const bool whole = !mr_dtype_is_float(array->dtype);
    const bool unrestricted = values.kind == MR_VALUES_ANY;
    memset(array->data, 0, (size_t)mr_array_bytes(array));
    if (unrestricted && strcasestr(name, "mask") &&
        (whole || strcasestr(name, "attention") || strcasestr(name, "attn"))) {
        fill_mask(array, count);
        return;
    }
    if (whole)
        values = integer_values(values, array->dtype);
    for (int64_t i = 0; i < count; i++)
        mr_set_double(array->data, array->dtype, i, element(state, values, whole, i, count));
    if (unrestricted && count > 1 && mr_dtype_in(array->dtype, MR_FLOATS | MR_SIGNED))
        ensure_both_signs(array, count);
}

static mr_status generate(mr_array *out, const mr_tensor *input, const mr_shape *shape,
                          mr_values values, uint64_t seed, mr_error *err)
{
    uint64_t state = stream_for(seed, input->name);
    const mr_dtype dtype = input->value.dtype;
    if (input->value.kind != MR_SEQUENCE) {
        MR_TRY(mr_array_new(out, dtype, shape, err));
        fill(out, input->name, values, &state);
        return MR_OK;
    }
    mr_array items[SEQUENCE_LENGTH] = {0};
    mr_status status = MR_OK;
    for (int i = 0; status == MR_OK && i < SEQUENCE_LENGTH; i++)
        if ((status = mr_array_new(&items[i], dtype, shape, err)) == MR_OK)
            fill(&items[i], input->name, values, &state);
    const mr_array sequence = {.kind = MR_SEQUENCE,
                               .dtype = dtype,
                               .shape = *shape,
                               .items = items,
                               .item_count = SEQUENCE_LENGTH};
    if (status == MR_OK)
        status = mr_array_clone(out, &sequence, err);
    for (int i = 0; i < SEQUENCE_LENGTH; i++)
        mr_array_free(&items[i]);
    return status;
}

/* A seed must go on giving the inputs that it gave when restrictions ended at a body, wherever
 * those were valid: small indices of either sign, into a table that holds them. */
static mr_values values_for(mr_usage usage, mr_dtype dtype)
{
    const bool small_ones_do = usage.from_body && usage.values.wraps &&
                               usage.values.high >= SMALL && mr_dtype_in(dtype, MR_SIGNED) &&
                               mr_dtype_bits(dtype) > 8;
    return small_ones_do || usage.values.kind == MR_VALUES_NONZERO ? (mr_values){0} : usage.values;
}

/* A --dim for each symbol, or --shape if an unbound dimension has no name. */
static void advise_bindings(mr_text *out, const mr_graph *graph, const char *input,
                            const mr_shape *shape)
{
    for (int axis = 0; axis < shape->rank; axis++) {
        bool is_new = shape->dims[axis] < 0;
        for (int earlier = 0; earlier < axis; earlier++)
            is_new &= shape->dims[earlier] != shape->dims[axis];
        if (!is_new)
            continue;
        const char *symbol = mr_graph_symbol_name(graph, shape->dims[axis]);
        if (!symbol) {
            mr_text_clear(out);
            mr_text_format(out, " --shape %s=D,...", mr_shell_quote(input).text);
            return;
        }
        mr_text_format(out, " --dim %s=N", mr_shell_quote(symbol).text);
    }
}

static mr_status choose_shape(mr_shape *shape, const mr_graph *graph, const mr_tensor *input,
                              const mr_observer *observer, mr_error *err)
{
    const mr_array *type = &input->value;
    if (type->kind == MR_OPAQUE || !mr_dtype_in(type->dtype, MR_MOVABLE | MR_PACKED))
        return mr_fail(err, MR_UNSUPPORTED, "cannot generate values of %s",
                       mr_array_label(type).text);
    *shape = type->shape;
    if (shape->rank < 0 && type->kind == MR_SEQUENCE)
        *shape = (mr_shape){1, {MR_UNKNOWN}};
    if (shape->rank < 0)
        return mr_fail(err, MR_INVALID,
                       "its shape is not declared; give --shape %s=D,... or --inputs",
                       mr_shell_quote(input->name).text);
    if (mr_shape_known(shape))
        return MR_OK;

    mr_text advice = {0};
    advise_bindings(&advice, graph, input->name, shape);
    const mr_format *format = mr_format_named(graph->format);
    for (int axis = 0; axis < shape->rank; axis++) {
        const char *symbol = mr_graph_symbol_name(graph, shape->dims[axis]);
        if (shape->dims[axis] < 0)
            shape->dims[axis] = symbol && format->default_size ? format->default_size(symbol) : 1;
    }
    mr_notice(observer, "input '%s' has unbound dimensions, which become %s: %s; choose with%s",
              input->name, format->default_size ? "their bounds" : "1", mr_shape_label(shape).text,
              mr_text_string(&advice));
    mr_text_free(&advice);
    return MR_OK;
}

static mr_status spend(int64_t *total_bytes, const mr_tensor *input, const mr_shape *shape,
                       int64_t limit_bytes, mr_error *err)
{
    const mr_array type = {.dtype = input->value.dtype, .shape = *shape};
    int64_t size = mr_array_bytes(&type);
    if (size >= 0 && mr_mul(&size, size, input->value.kind == MR_SEQUENCE ? SEQUENCE_LENGTH : 1) &&
        mr_add(total_bytes, *total_bytes, size) && *total_bytes <= limit_bytes)
        return MR_OK;
    return mr_fail(err, MR_LIMIT,
                   "input '%s' is %s, which takes the inputs past the memory limit of %lld bytes",
                   input->name, mr_array_label(&type).text, (long long)limit_bytes);
}

static mr_status choose_shapes(mr_shape *shapes, const mr_graph *graph, int64_t limit_bytes,
                               const mr_observer *observer, mr_error *err)
{
    int64_t total_bytes = 0;
    for (int i = 0; i < graph->main->input_count; i++) {
        const mr_tensor *input = graph->main->inputs[i];
        const mr_status status = choose_shape(&shapes[i], graph, input, observer, err);
        if (status != MR_OK)
            return mr_fail_in(err, status, "input '%s'", input->name);
        MR_TRY(spend(&total_bytes, input, &shapes[i], limit_bytes, err));
    }
    return MR_OK;
}

mr_status mr_inputs_generate_within(mr_tensor_map *out, const mr_graph *graph, uint64_t seed,
                                    int64_t limit_bytes, const mr_observer *observer, mr_error *err)
{
    mr_arena arena = {0};
    const mr_usage *usages = mr_usages_find(&arena, graph);
    mr_shape *shapes = mr_arena_alloc(&arena, (size_t)graph->main->input_count, sizeof *shapes);
    mr_status status = usages && shapes ? MR_OK : mr_no_memory(err);
    if (status == MR_OK)
        status = choose_shapes(shapes, graph, limit_bytes ? limit_bytes : mr_host_memory_bytes(),
                               observer, err);
    for (int i = 0; status == MR_OK && i < graph->main->input_count; i++) {
        const mr_tensor *input = graph->main->inputs[i];
        mr_array array;
        status = generate(&array, input, &shapes[i],
                          values_for(usages[input->id], input->value.dtype), seed, err);
        if (status == MR_OK)
            status = mr_tensor_map_add(out, input->name, &array, err);
    }
    mr_arena_free(&arena);
    return status;
}

mr_status mr_inputs_generate(mr_tensor_map *out, const mr_graph *graph, uint64_t seed,
                             const mr_observer *observer, mr_error *err)
{
    return mr_inputs_generate_within(out, graph, seed, 0, observer, err);
}
