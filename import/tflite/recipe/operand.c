/* Operands become tensors, and their fillers become buffers. */
#include <math.h>
#include <string.h>

#include "base/checked.h"
#include "engine/graph/convert.h"
#include "engine/kernels/maths.h"
#include "import/tflite/recipe/compiler.h"
#include "import/tflite/schema.h"

enum {
    MAX_CONSTANT_BYTES = 64 << 20
};

typedef enum filler_tag {
    EXPLICIT,
    CONSTANT,
    GAUSSIAN
} filler_tag;

/* SplitMix64, as a number in (0, 1]. */
static double next_uniform(uint64_t *state)
{
    uint64_t bits = *state += 0x9e3779b97f4a7c15U;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebU;
    return (double)(((bits ^ (bits >> 31)) >> 11) + 1) * 0x1p-53;
}

static int64_t least_of(mr_dtype dtype)
{
    return mr_dtype_in(dtype, MR_SIGNED) ? INT64_MIN >> (64 - mr_dtype_bits(dtype)) : 0;
}

static int64_t most_of(mr_dtype dtype)
{
    const int bits = mr_dtype_bits(dtype) - mr_dtype_in(dtype, MR_SIGNED);
    return INT64_MAX >> mr_max(63 - bits, 0);
}

/* The seed is the FNV-1a hash of the name, so that editing one operand changes no other. */
static void fill_gaussian(void *data, mr_dtype dtype, int64_t count, const char *name, double mean,
                          double deviation)
{
    uint64_t state = 0xcbf29ce484222325U;
    for (; *name; name++)
        state = (state ^ (unsigned char)*name) * 0x100000001b3U;
    for (int64_t i = 0; i < count; i++) {
        const double radius = sqrt(-2 * mr_log(next_uniform(&state)));
        double value = mean + deviation * radius * mr_cos(2 * M_PI * next_uniform(&state));
        if (mr_dtype_in(dtype, MR_INTEGERS))
            value = fmin(fmax(value, (double)least_of(dtype)), (double)most_of(dtype));
        mr_set_double(data, dtype, i, value);
    }
}

static void store_argument(mr_document *document, void *data, mr_dtype dtype, int64_t index,
                           const mr_field *arg)
{
    if (dtype == MR_BOOL)
        mr_set_int(data, dtype, index, mr_field_bool(document, arg));
    else if (mr_dtype_is_float(dtype))
        mr_set_double(data, dtype, index, mr_field_real(document, arg));
    else
        mr_set_int(data, dtype, index,
                   mr_field_int(document, arg, least_of(dtype), most_of(dtype)));
}

/* The zeros of a new buffer, until the builder is next added to. NULL after a failure. */
static char *add_buffer(mr_recipe_compiler *c, const mr_field *filler, int64_t count, int64_t each)
{
    if (count > (MAX_CONSTANT_BYTES - c->constant_bytes) / each)
        mr_document_fail(&c->document, MR_LIMIT, filler->name_place,
                         "a recipe's constants are limited to %d MiB", MAX_CONSTANT_BYTES >> 20);
    if (c->document.status != MR_OK)
        return NULL;
    c->constant_bytes += count * each;
    const int64_t at = mr_build_buffer(&c->builder, c->next_buffer, count * each);
    c->next_buffer += 4;
    return c->builder.bytes.failed ? NULL : c->builder.bytes.bytes + at;
}

/* The count, where each string starts and where the last ends, and then the bytes. */
static void fill_strings(mr_recipe_compiler *c, const mr_field *filler, int64_t count)
{
    int64_t end = 4 * (mr_min(count, MAX_CONSTANT_BYTES) + 2);
    int64_t size = end;
    const mr_field *first = mr_field_find(filler, "arg");
    const mr_field *arg = first;
    for (int64_t i = 0; arg && i < count; i++, arg = mr_field_next(arg))
        size += (int64_t)arg->size;
    char *data = add_buffer(c, filler, size, 1);
    if (!data)
        return;
    mr_set_int(data, MR_I32, 0, count);
    arg = first;
    for (int64_t i = 0; i <= count; i++) {
        mr_set_int(data, MR_I32, 1 + i, end);
        if (!arg || i == count)
            continue;
        memcpy(data + end, arg->text, arg->size);
        end += (int64_t)arg->size;
        arg = mr_field_next(arg);
    }
}

static void fill(mr_recipe_compiler *c, const mr_field *filler, const char *name, mr_dtype dtype,
                 int64_t count)
{
    static const char *const tags[] = {"explicit", "constant", "gaussian", NULL};
    mr_document *d = &c->document;
    MR_ALLOW(d, filler, "tag", "arg*");
    const int tag = mr_field_choice(d, mr_field_require(d, filler, "tag"), tags);
    const int needed = tag == GAUSSIAN ? 2 : 1;
    if (tag != EXPLICIT && mr_field_count(filler, "arg") != needed)
        mr_document_fail(d, MR_INVALID, filler->name_place, "a %s filler takes %s", tags[tag],
                         tag == GAUSSIAN ? "a mean and a standard deviation" : "one value");
    if (dtype == MR_STRING && tag == EXPLICIT) {
        fill_strings(c, filler, count);
        return;
    }
    if (!mr_dtype_in(dtype, MR_MOVABLE)) {
        mr_document_fail(d, MR_UNSUPPORTED, filler->name_place, "no %s filler makes %s values",
                         tags[tag], mr_dtype_name(dtype));
        return;
    }
    const size_t each = mr_dtype_size(dtype);
    char *data = add_buffer(c, filler, count, (int64_t)each);
    const mr_field *arg = mr_field_find(filler, "arg");
    if (!data || !arg)
        return;
    if (tag == GAUSSIAN) {
        const double mean = mr_field_real(d, arg);
        fill_gaussian(data, dtype, count, name, mean, mr_field_real(d, mr_field_next(arg)));
        return;
    }
    for (int64_t i = 0; arg && i < count; i++, arg = mr_field_next(arg))
        store_argument(d, data, dtype, i, arg);
    for (size_t i = 1; tag == CONSTANT && i < (size_t)count; i++)
        memcpy(data + i * each, data, each);
}

static void add_quantisation(mr_recipe_compiler *c, int64_t from, const mr_field *quant)
{
    static const char *const lists[] = {"min", "max", "scale", "zero_point"}; /* by slot */
    mr_document *d = &c->document;
    MR_ALLOW(d, quant, "min*", "max*", "scale*", "zero_point*", "quantized_dimension");
    mr_fields fields = {0};
    mr_fields_refer(&fields, MR_SLOT(MR_COUNT(lists)) - 1);
    mr_fields_set(&fields, MR_QUANT_DIMENSION, 4,
                  mr_field_int(d, mr_field_find(quant, "quantized_dimension"), 0, INT32_MAX));
    mr_build_table(&c->builder, from, &fields);
    for (size_t slot = 0; slot < MR_COUNT(lists); slot++) {
        const size_t each = slot == MR_QUANT_ZERO_POINT ? 8 : 4;
        int64_t at = mr_build_vector(&c->builder, fields.at[slot], NULL,
                                     mr_field_count(quant, lists[slot]), each);
        for (const mr_field *f = mr_field_find(quant, lists[slot]); f; f = mr_field_next(f)) {
            int64_t bits = 0;
            store_argument(d, &bits, each == 8 ? MR_I64 : MR_F32, 0, f);
            mr_build_put(&c->builder, at, each, bits);
            at += (int64_t)each;
        }
    }
}

/* Returns the number of elements, or INT64_MAX if there are too many to count. An explicit filler
 * for an operand without dimensions makes it a list of its arguments. */
static int64_t add_shape(mr_recipe_compiler *c, int64_t from, const mr_field *operand)
{
    mr_document *d = &c->document;
    const mr_field *shape = mr_field_find(operand, "shape");
    const mr_field *filler = mr_field_find(operand, "filler");
    const mr_field *tag = mr_field_find(filler, "tag");
    const int32_t given = (int32_t)mr_field_count(filler, "arg");
    MR_ALLOW(d, shape, "dim*");
    if (!mr_field_find(shape, "dim") && given > 1 && tag && strcmp(tag->text, "explicit") == 0) {
        mr_build_vector(&c->builder, from, &given, 1, sizeof given);
        return given;
    }
    mr_recipe_add_ints(c, from, shape, "dim", 0);
    int64_t count = 1;
    for (const mr_field *dim = mr_field_find(shape, "dim"); dim; dim = mr_field_next(dim))
        if (!mr_mul(&count, count, mr_field_int(d, dim, 0, INT32_MAX)))
            count = INT64_MAX;
    return count;
}

void mr_recipe_add_operand(mr_recipe_compiler *compiler, int64_t from, const mr_field *operand)
{
    mr_document *d = &compiler->document;
    MR_ALLOW(d, operand, "name", "type", "shape", "filler", "quant", "shape_signature",
             "is_variable", "sparsity", "make_sparse");
    if (mr_field_find(operand, "sparsity") ||
        mr_field_bool(d, mr_field_find(operand, "make_sparse")))
        mr_document_fail(d, MR_UNSUPPORTED, operand->name_place, "this operand is sparse");
    const char *name = mr_field_string(d, mr_field_find(operand, "name"));
    const mr_field *filler = mr_field_find(operand, "filler");
    const mr_field *quant = mr_field_find(operand, "quant");
    const mr_field *signature = mr_field_find(operand, "shape_signature");
    const int type = mr_field_choice(d, mr_field_require(d, operand, "type"), mr_tfl_type_names);

    mr_fields fields = {0};
    mr_fields_refer(&fields, MR_SLOT(MR_TENSOR_SHAPE) | MR_SLOT(MR_TENSOR_NAME) |
                                 (quant ? MR_SLOT(MR_TENSOR_QUANTIZATION) : 0) |
                                 (signature ? MR_SLOT(MR_TENSOR_SIGNATURE) : 0));
    mr_fields_set(&fields, MR_TENSOR_TYPE, 1, type);
    mr_fields_set(&fields, MR_TENSOR_BUFFER, 4, filler ? compiler->buffer_count++ : 0);
    mr_fields_set(&fields, MR_TENSOR_IS_VARIABLE, 1,
                  mr_field_bool(d, mr_field_find(operand, "is_variable")));
    mr_build_table(&compiler->builder, from, &fields);
    mr_build_string(&compiler->builder, fields.at[MR_TENSOR_NAME], name, strlen(name));
    const int64_t count = add_shape(compiler, fields.at[MR_TENSOR_SHAPE], operand);
    MR_ALLOW(d, signature, "dim*");
    if (signature)
        mr_recipe_add_ints(compiler, fields.at[MR_TENSOR_SIGNATURE], signature, "dim", -1);
    if (quant)
        add_quantisation(compiler, fields.at[MR_TENSOR_QUANTIZATION], quant);
    if (filler)
        fill(compiler, filler, name, mr_tfl_dtype(type), count);
}
