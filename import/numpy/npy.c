/* An .npy file is a magic string, a Python dictionary that describes the array, and its data. */
#include "import/numpy/npy.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "base/checked.h"
#include "engine/graph/convert.h"

#define MAGIC "\x93NUMPY"

enum {
    MAGIC_BYTES = 6,
    MAX_HEADER_BYTES = 10000, /* NumPy's own limit */
    HEADER_ALIGNMENT = 64
};

static const char *const codes[MR_DTYPE_COUNT] = {
    [MR_BOOL] = "b1",      [MR_U8] = "u1",          [MR_I8] = "i1",  [MR_U16] = "u2",
    [MR_I16] = "i2",       [MR_U32] = "u4",         [MR_I32] = "i4", [MR_U64] = "u8",
    [MR_I64] = "i8",       [MR_F16] = "f2",         [MR_F32] = "f4", [MR_F64] = "f8",
    [MR_COMPLEX64] = "c8", [MR_COMPLEX128] = "c16",
};

typedef struct header {
    mr_array type;
    bool big_endian;
    bool column_major;
    int64_t data_offset;
} header;

/* The type of the file's elements. */
static mr_dtype stored_as(mr_dtype dtype)
{
    return mr_dtype_in(dtype, MR_PACKED) ? MR_U8 : dtype;
}

static mr_status bad_header(mr_error *err)
{
    return mr_fail(err, MR_INVALID, "its .npy header is damaged");
}

/* What follows `'key':`, or "" if nothing does. */
static const char *value_of(const char *text, const char *key)
{
    const char *at = strstr(text, key);
    return at ? at + strlen(key) + strspn(at + strlen(key), "'\": ") : "";
}

static mr_status parse_dtype(header *out, const char *text, mr_dtype expected, mr_error *err)
{
    out->big_endian = *text == '>';
    text += *text && strchr("<>|=", *text);
    char code[8] = "";
    memcpy(code, text, (size_t)mr_min((int64_t)strcspn(text, "'\""), sizeof code - 1));
    for (int dtype = 0; dtype < MR_DTYPE_COUNT; dtype++)
        if (codes[dtype] && strcmp(codes[dtype], code) == 0)
            out->type.dtype = (mr_dtype)dtype;
    if (strcmp(code, "V2") == 0)
        out->type.dtype = MR_BF16;
    if (strcmp(code, "f1") == 0) /* how ml_dtypes labels this one type */
        out->type.dtype = MR_F8E5M2;
    if (strcmp(code, "V1") == 0 && mr_dtype_in(expected, MR_FLOAT8S | MR_PACKED))
        out->type.dtype = expected;
    if (out->type.dtype != MR_DTYPE_UNKNOWN)
        return MR_OK;

    if (!*code)
        return bad_header(err);
    const char *what = *code == 'O'                   ? "pickled Python objects"
                       : *code == 'U' || *code == 'S' ? "strings"
                       : *code == '['                 ? "records"
                                                      : NULL;
    if (what)
        return mr_fail(err, MR_UNSUPPORTED, "it holds %s, not numbers", what);
    return mr_fail(err, MR_UNSUPPORTED, "its element type '%s' is not supported here", code);
}

static mr_status parse_shape(mr_shape *out, const char *text, mr_error *err)
{
    if (*text != '(')
        return bad_header(err);
    /* Python 2 wrote an L after each number. */
    for (text += 1 + strspn(text + 1, " "); isdigit((uint8_t)*text); text += strspn(text, "L, ")) {
        if (out->rank == MR_MAX_RANK)
            return mr_fail(err, MR_LIMIT, "its rank is past the limit of %d", MR_MAX_RANK);
        int64_t *dim = &out->dims[out->rank++];
        for (; isdigit((uint8_t)*text); text++)
            if (!mr_mul(dim, *dim, 10) || !mr_add(dim, *dim, *text - '0'))
                return bad_header(err);
    }
    return *text == ')' ? MR_OK : bad_header(err);
}

static mr_status read_header(header *out, mr_stream *stream, mr_dtype expected, mr_error *err)
{
    uint8_t start[MAGIC_BYTES + 2];
    MR_TRY(mr_stream_read(start, stream, 0, sizeof start, err));
    if (memcmp(start, MAGIC, MAGIC_BYTES) != 0)
        return mr_fail(err, MR_INVALID, "it is not a NumPy array");
    const int version = start[MAGIC_BYTES];
    if (version < 1 || version > 3)
        return mr_fail(err, MR_UNSUPPORTED, "version %d of .npy is not supported", version);

    uint32_t size = 0;
    const size_t width = version == 1 ? 2 : 4;
    char text[MAX_HEADER_BYTES + 1] = "";
    MR_TRY(mr_stream_read(&size, stream, sizeof start, width, err));
    if (size > MAX_HEADER_BYTES)
        return bad_header(err);
    MR_TRY(mr_stream_read(text, stream, (int64_t)(sizeof start + width), size, err));

    const char *order = value_of(text, "fortran_order");
    *out = (header){.column_major = strncmp(order, "True", 4) == 0,
                    .data_offset = (int64_t)(sizeof start + width + size)};
    if (!out->column_major && strncmp(order, "False", 5) != 0)
        return bad_header(err);
    MR_TRY(parse_dtype(out, value_of(text, "descr"), expected, err));
    return parse_shape(&out->type.shape, value_of(text, "shape"), err);
}

static void swap_bytes(mr_array *array, size_t size_bytes)
{
    const bool complex = array->dtype == MR_COMPLEX64 || array->dtype == MR_COMPLEX128;
    const size_t width = mr_dtype_size(array->dtype) / (complex ? 2 : 1);
    for (size_t at = 0; at < size_bytes; at += width) {
        uint8_t *number = (uint8_t *)array->data + at;
        for (size_t i = 0; i < width / 2; i++) {
            const uint8_t byte = number[i];
            number[i] = number[width - 1 - i];
            number[width - 1 - i] = byte;
        }
    }
}

static mr_status make_row_major(mr_array *array, mr_error *err)
{
    const mr_shape *shape = &array->shape;
    const int64_t count = mr_shape_count(shape);
    if (count == 0)
        return MR_OK;
    mr_array rows;
    MR_TRY(mr_array_new(&rows, array->dtype, shape, err));
    const size_t width = mr_dtype_size(array->dtype);
    int64_t strides[MR_MAX_RANK];
    int64_t index[MR_MAX_RANK] = {0};
    for (int axis = 0; axis < shape->rank; axis++)
        strides[axis] = mr_shape_product(shape, axis + 1, shape->rank);
    for (int64_t from = 0, to = 0; from < count; from++) {
        memcpy((char *)rows.data + (size_t)to * width, (char *)array->data + (size_t)from * width,
               width);
        for (int axis = 0; axis < shape->rank; axis++) {
            to += strides[axis];
            if (++index[axis] < shape->dims[axis])
                break;
            to -= strides[axis] * shape->dims[axis];
            index[axis] = 0;
        }
    }
    mr_array_free(array);
    *array = rows;
    return MR_OK;
}

mr_status mr_npy_read(mr_array *out, mr_stream *stream, mr_dtype expected, mr_error *err)
{
    header h;
    MR_TRY(read_header(&h, stream, expected, err));
    const mr_array stored = {.dtype = stored_as(h.type.dtype), .shape = h.type.shape};
    const int64_t size = mr_array_bytes(&stored);
    const int64_t found = stream->size_bytes - h.data_offset;
    if (size != found)
        return mr_fail(err, MR_INVALID, "it is %s: %s does not take %" PRId64 " bytes",
                       size > found ? "truncated" : "damaged", mr_array_label(&h.type).text, found);

    MR_TRY(mr_array_new(out, stored.dtype, &stored.shape, err));
    mr_status status = mr_stream_read(out->data, stream, h.data_offset, (size_t)size, err);
    if (status == MR_OK && h.column_major)
        status = make_row_major(out, err);
    if (status != MR_OK) {
        mr_array_free(out);
        return status;
    }
    if (h.big_endian)
        swap_bytes(out, (size_t)size);
    if (stored.dtype != h.type.dtype)
        mr_pack_elements(out->data, h.type.dtype, mr_shape_count(&out->shape));
    out->dtype = h.type.dtype;
    return MR_OK;
}

static mr_status unpack(mr_array *out, const mr_array *array, mr_error *err)
{
    MR_TRY(mr_array_new(out, MR_U8, &array->shape, err));
    mr_unpack_elements(out->data, array->data, array->dtype, mr_shape_count(&array->shape));
    return MR_OK;
}

mr_status mr_npy_encode(mr_text *head, mr_array *body, const mr_array *array, mr_error *err)
{
    *body = *array;
    body->owned = false;
    if (array->kind != MR_DENSE)
        return mr_fail(err, MR_UNSUPPORTED,
                       "NumPy's files cannot hold a sequence or an empty optional; use a folder "
                       "of .pb files");
    const size_t width = mr_dtype_size(stored_as(array->dtype));
    const char *code = codes[array->dtype] ? codes[array->dtype] : width == 2 ? "V2" : "V1";
    mr_text_append(head, MAGIC "\1\0\0", MAGIC_BYTES + 4);
    mr_text_format(head, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                   width == 1 || *code == 'V' ? '|' : '<', code);
    for (int i = 0; i < array->shape.rank; i++)
        mr_text_format(head, "%s%" PRId64, i ? ", " : "", array->shape.dims[i]);
    mr_text_add(head, array->shape.rank == 1 ? ",), }" : "), }");
    mr_text_format(head, "%*s\n", (int)(HEADER_ALIGNMENT - 1 - head->size % HEADER_ALIGNMENT), "");
    MR_TRY(mr_text_status(head, err));
    const uint16_t size = (uint16_t)(head->size - MAGIC_BYTES - 4);
    memcpy(head->bytes + MAGIC_BYTES + 2, &size, sizeof size);
    return mr_dtype_in(array->dtype, MR_PACKED) ? unpack(body, array, err) : MR_OK;
}
