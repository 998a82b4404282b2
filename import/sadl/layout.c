#include "import/sadl/layout.h"

#include <string.h>

#include "base/checked.h"

/* clang-format off */
#define SHIFT {"q", MR_SADL_INT}
#define POOLING {{"strides", MR_SADL_LIST}, {"window", MR_SADL_LIST}, {"pads", MR_SADL_LIST}}

const mr_sadl_kind mr_sadl_kinds[MR_SADL_LAST_KIND + 1] = {
    [1] = {.op = "Const"},
    [2] = {.op = "Placeholder"},
    [3] = {.op = "Identity"},
    [4] = {.op = "BiasAdd"},
    [5] = {"MaxPool", POOLING},
    [6] = {"MatMul", {SHIFT}},
    [7] = {.op = "Reshape"},
    [8] = {.op = "Relu"},
    [9] = {"Conv2D", {{"strides", MR_SADL_LIST}, {"pads", MR_SADL_LIST},
                      {"groups", MR_SADL_GROUPS}, SHIFT}},
    [10] = {.op = "Add"},
    [11] = {.op = "Concat"},
    [12] = {"Mul", {SHIFT}},
    [13] = {.op = "Maximum"},
    [14] = {.op = "LeakyRelu"},
    [15] = {.op = "Transpose"},
    [16] = {"Flatten", {{"axis", MR_SADL_INT}}},
    [17] = {.op = "Shape"},
    [18] = {.op = "Expand"},
    [19] = {"Conv2DTranspose", {{"strides", MR_SADL_LIST}, {"pads", MR_SADL_LIST},
                                {"output_padding", MR_SADL_LIST}, SHIFT}},
    [20] = {"Slice", {{"bounds", MR_SADL_BOUNDS}}},
    [21] = {.op = "PReLU"},
    [22] = {.op = "ScatterND"},
    [23] = {"GridSample", {{"align_corners", MR_SADL_INT}, {"mode", MR_SADL_INT},
                           {"padding", MR_SADL_INT}}},
    [24] = {"Resize", {{"given", MR_SADL_INT}, {"coordinates", MR_SADL_INT},
                       {"mode", MR_SADL_INT}, {"rounding", MR_SADL_INT}}},
    [25] = {"Compare", {{"mode", MR_SADL_INT}}},
    [26] = {.op = "Where"},
    [27] = {.op = "Minimum"},
    [28] = {"AveragePool", POOLING},
    [29] = {"ReduceMean", {{"axes", MR_SADL_LIST}, {"keep_dims", MR_SADL_BYTE}}},
    [30] = {.op = "Tile"},
    [31] = {"Pad", {{"mode", MR_SADL_INT}, {"pads", MR_SADL_FOUR}}},
};
/* clang-format on */

void mr_sadl_take(void *out, mr_sadl_cursor *cursor, int64_t size)
{
    if (cursor->status == MR_OK && !mr_within(cursor->at, size, cursor->stream->size_bytes))
        cursor->status = mr_fail(cursor->err, MR_INVALID, "the SADL file is truncated");
    if (cursor->status == MR_OK && out)
        cursor->status = mr_stream_read(out, cursor->stream, cursor->at, (size_t)size, cursor->err);
    if (cursor->status == MR_OK)
        cursor->at += size;
    else if (out)
        memset(out, 0, (size_t)size);
}

int32_t mr_sadl_int(mr_sadl_cursor *cursor, int size)
{
    uint8_t b[4] = {0};
    mr_sadl_take(b, cursor, size);
    const uint32_t bits = b[0] | (uint32_t)b[1] << 8 | (uint32_t)b[2] << 16 | (uint32_t)b[3] << 24;
    return size == 2 ? (int16_t)bits : (int32_t)bits;
}

int32_t mr_sadl_count(mr_sadl_cursor *cursor, const char *what, int32_t least, int32_t most)
{
    const int32_t value = mr_sadl_int(cursor, 4);
    if (cursor->status == MR_OK && (value < least || value > most))
        cursor->status = mr_fail(cursor->err, MR_INVALID, "%s is %d, but must be from %d to %d",
                                 what, value, least, most);
    return cursor->status == MR_OK ? value : 0;
}

int mr_sadl_list(int64_t *out, mr_sadl_cursor *cursor, const char *what, int least, int most)
{
    const int count = mr_sadl_count(cursor, what, least, most);
    for (int i = 0; i < count; i++)
        out[i] = mr_sadl_int(cursor, 4);
    return count;
}

mr_dtype mr_sadl_type(mr_sadl_cursor *cursor)
{
    static const mr_dtype types[] = {MR_I32, MR_F32, MR_I16};
    return types[mr_sadl_count(cursor, "the type code", 0, 2)];
}

mr_sadl_preamble mr_sadl_read_preamble(mr_sadl_cursor *cursor)
{
    char magic[9] = "";
    mr_sadl_take(magic, cursor, 8);
    mr_sadl_preamble preamble = {.format = strncmp(magic, "SADL000", 7) == 0 ? magic[7] - '0' : 0};
    if (cursor->status == MR_OK && (preamble.format < 2 || preamble.format > 5))
        cursor->status = mr_fail(cursor->err, MR_UNSUPPORTED,
                                 "it is %s, but only SADL formats 2 to 5 can be read", magic);
    preamble.dtype = mr_sadl_type(cursor);
    if (preamble.format == 5)
        mr_sadl_take(NULL, cursor, mr_max(mr_sadl_int(cursor, 2), 0)); /* a comment */
    return preamble;
}
