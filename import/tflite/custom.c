/* The options of a custom operator that the engine knows. Most are a FlexBuffer: a map from names
 * to numbers, which is read from its end. Each offset counts backwards from where it stands. */
#include <math.h>
#include <string.h>

#include "engine/op/op.h"
#include "import/tflite/reader.h"

enum {
    FLEX_INT = 1,
    FLEX_UINT,
    FLEX_FLOAT,
    FLEX_MAP = 9,
    FLEX_BOOL = 26,
    MAX_KEY_BYTES = 64
};

typedef struct flex {
    mr_flat *flat;
    mr_flat_vector bytes;
} flex;

static uint64_t bits_at(const flex *f, int64_t at, int64_t width)
{
    uint64_t bits = 0;
    if (width < 1 || width > 8 || at < 0 || at > f->bytes.count - width)
        mr_flat_fail(f->flat, MR_INVALID, "its custom options are no map");
    else
        mr_flat_read(&bits, f->flat, f->bytes.at + at, (size_t)width);
    return bits;
}

static int64_t count_at(const flex *f, int64_t at, int64_t width)
{
    const uint64_t count = bits_at(f, at, width);
    return count < (uint64_t)f->bytes.count ? (int64_t)count : f->bytes.count;
}

static int64_t follow(const flex *f, int64_t at, int64_t width)
{
    return at - count_at(f, at, width);
}

static double number_of(uint64_t bits, int64_t width, uint64_t type)
{
    const int unused = 64 - 8 * (int)width;
    float narrow;
    double wide;
    memcpy(&narrow, &bits, sizeof narrow);
    memcpy(&wide, &bits, sizeof wide);
    if (type == FLEX_FLOAT)
        return width == sizeof wide ? wide : narrow;
    return type == FLEX_INT ? (double)((int64_t)(bits << unused) >> unused) : (double)bits;
}

/* The letter with which a descriptor lists the key, or 0. */
static char listed_as(char key[MAX_KEY_BYTES], const flex *f, int64_t at, const mr_op *op)
{
    size_t length = 0;
    while (length < MAX_KEY_BYTES - 1 && (key[length] = (char)bits_at(f, at + (int64_t)length, 1)))
        length++;
    key[length] = '\0';
    for (const char *word = op->attrs; *word; word += strspn(word, " ")) {
        if (strncmp(word, key, length) == 0 && word[length] == ':')
            return word[length + 1];
        word += strcspn(word, " ");
    }
    return 0;
}

static bool add_number(mr_graph *graph, mr_node *node, const char *key, char letter, double number)
{
    const int64_t whole = (int64_t)fmax(fmin(number, INT32_MAX), INT32_MIN);
    if (mr_node_attr(node, key) || (letter != 'i' && letter != 'f'))
        return true;
    return letter == 'i'
               ? mr_graph_add_ints(graph, node, key, MR_ATTR_INT, &whole, 1)
               : mr_graph_add_floats(graph, node, key, MR_ATTR_FLOAT, &(float){(float)number}, 1);
}

/* MediaPipe writes a C struct of int32: the padding, where 2 is VALID, and two strides. A fourth is
 * an activation, which no descriptor lists. */
static mr_status read_window(mr_tfl_reader *reader, mr_node *node, mr_flat_vector bytes)
{
    static const char *const names[] = {NULL, "stride_w", "stride_h", "activation"};
    mr_flat *flat = &reader->file.flat;
    const mr_flat_vector ints = {bytes.at, bytes.count / 4};
    bool added = mr_graph_add_string(reader->graph, node, "padding",
                                     mr_flat_int_at(flat, ints, 0) == 2 ? "VALID" : "SAME");
    for (int64_t i = 1; added && i < ints.count && i < (int64_t)MR_COUNT(names); i++) {
        const int64_t value = mr_flat_int_at(flat, ints, i);
        added =
            value == 0 || mr_graph_add_ints(reader->graph, node, names[i], MR_ATTR_INT, &value, 1);
    }
    return added ? flat->status : mr_no_memory(reader->err);
}

mr_status mr_tfl_read_custom_options(mr_tfl_reader *reader, mr_node *node, int64_t operator_table)
{
    mr_flat *flat = &reader->file.flat;
    const mr_op *op = mr_op_find(node);
    const flex f = {flat, mr_flat_list(flat, operator_table, MR_OPERATOR_CUSTOM_OPTIONS, 1)};
    if (!op || f.bytes.count == 0)
        return flat->status;
    if (strstr(op->attrs, "padding:s"))
        return read_window(reader, node, f.bytes);
    const int64_t root_width = (int64_t)bits_at(&f, f.bytes.count - 1, 1);
    const uint64_t root = bits_at(&f, f.bytes.count - 2, 1);
    if (root >> 2 != FLEX_MAP)
        return mr_flat_fail(flat, MR_INVALID, "its custom options are no map");
    const int64_t width = 1 << (root & 3);
    const int64_t values = follow(&f, f.bytes.count - 2 - root_width, root_width);
    const int64_t count = count_at(&f, values - width, width);
    const int64_t key_width = count_at(&f, values - 2 * width, width);
    const int64_t keys = follow(&f, values - 3 * width, width);
    for (int64_t i = 0; flat->status == MR_OK && i < count; i++) {
        char key[MAX_KEY_BYTES];
        const char letter = listed_as(key, &f, follow(&f, keys + i * key_width, key_width), op);
        const uint64_t type = bits_at(&f, values + count * width + i, 1) >> 2;
        const double number = number_of(bits_at(&f, values + i * width, width), width, type);
        if (letter && (type < FLEX_INT || type > FLEX_FLOAT) && type != FLEX_BOOL)
            return mr_flat_fail(flat, MR_INVALID, "its option %s is no number", key);
        if (!add_number(reader->graph, node, key, letter, number))
            return mr_no_memory(reader->err);
    }
    return flat->status;
}
