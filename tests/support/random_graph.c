#include "tests/support/random_graph.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"

enum {
    MAX_RANK = 4,
    MAX_ELEMENTS = 96,
    MAX_VISIBLE = 1024,
    MAX_DEPTH = 2,
    FIRST_STATE = 2,
    STATE_COUNT = 2
};

typedef struct shape {
    int rank;
    int dims[MAX_RANK];
} shape;

/* A float32 tensor. Its name is "t" and its number, but for x, w, h0 and h1. */
typedef struct tensor {
    int number;
    shape shape;
    bool used;
    bool is_state; /* an output that is named g0 or g1 in the end */
} tensor;

typedef struct builder {
    mr_text text;
    uint64_t state;
    random_graph_options options;
    tensor visible[MAX_VISIBLE];
    int visible_count;
    int name_count;
    int condition_count;
    int depth;
} builder;

int random_below(uint64_t *state, int count)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    const uint64_t mixed = (*state ^ (*state >> 29)) * 0x9fb21c651e98df25U;
    return (int)((mixed >> 33) % (uint64_t)count);
}

static int below(builder *b, int count)
{
    return random_below(&b->state, count);
}

static bool one_in(builder *b, int count)
{
    return below(b, count) == 0;
}

static int element_count(const shape *s)
{
    int count = 1;
    for (int axis = 0; axis < s->rank; axis++)
        count *= s->dims[axis];
    return count;
}

static bool same_shape(const shape *a, const shape *b)
{
    return a->rank == b->rank && memcmp(a->dims, b->dims, (size_t)a->rank * sizeof(int)) == 0;
}

static void put(builder *b, const char *text)
{
    mr_text_add(&b->text, text);
}

static void put_list(builder *b, const char *before, const int *values, int count)
{
    mr_text_format(&b->text, "%s[", before);
    for (int i = 0; i < count; i++)
        mr_text_format(&b->text, "%s%d", i ? "," : "", values[i]);
    put(b, "]");
}

static void put_use(builder *b, const char *before, tensor *t)
{
    t->used = true;
    if (t->number < 2)
        mr_text_format(&b->text, "%s%c", before, "xw"[t->number]);
    else if (b->options.state && t->number < FIRST_STATE + STATE_COUNT)
        mr_text_format(&b->text, "%sh%d", before, t->number - FIRST_STATE);
    else
        mr_text_format(&b->text, "%st%d", before, t->number);
}

static int define(builder *b, const shape *s)
{
    b->visible[b->visible_count++] = (tensor){.number = b->name_count, .shape = *s};
    return b->name_count++;
}

/* Writes "tN = Op(first" and leaves the rest to the caller. */
static void begin_node(builder *b, const char *op, tensor *first, const shape *result)
{
    mr_text_format(&b->text, "\nt%d = %s(", define(b, result), op);
    put_use(b, "", first);
}

/* Mostly one of the last few, and seldom the input or the weight. */
static tensor *pick(builder *b)
{
    const int results = b->visible_count - 2;
    if (one_in(b, b->options.state ? 6 : 10))
        return &b->visible[below(b, 2)];
    return &b->visible[b->visible_count - 1 - below(b, results > 3 && one_in(b, 2) ? 3 : results)];
}

static tensor *pick_shaped(builder *b, tensor *otherwise)
{
    for (int tries = 0; tries < 8; tries++) {
        tensor *t = pick(b);
        if (t != otherwise && same_shape(&t->shape, &otherwise->shape))
            return t;
    }
    return otherwise;
}

static bool broadcast(shape *out, const shape *a, const shape *b)
{
    shape wide = {a->rank > b->rank ? a->rank : b->rank, {0}};
    for (int i = 1; i <= wide.rank; i++) {
        const int x = i <= a->rank ? a->dims[a->rank - i] : 1;
        const int y = i <= b->rank ? b->dims[b->rank - i] : 1;
        if (x != y && x != 1 && y != 1)
            return false;
        wide.dims[wide.rank - i] = x == 1 ? y : x;
    }
    if (element_count(&wide) > MAX_ELEMENTS)
        return false;
    *out = wide;
    return true;
}

/* Each of these adds a node that uses `t`, or returns false if it cannot. */

static bool add_unary(builder *b, tensor *t)
{
    static const char *const ops[] = {"Neg", "Tanh", "Relu", "Sigmoid"};
    begin_node(b, ops[below(b, MR_COUNT(ops))], t, &t->shape);
    return true;
}

static bool add_binary(builder *b, tensor *t)
{
    static const char *const ops[] = {"Add", "Sub", "Mul", "Sum"};
    const char *op = ops[below(b, MR_COUNT(ops))];
    tensor *other = pick(b);
    tensor *third = pick_shaped(b, t);
    shape result;
    if (!broadcast(&result, &t->shape, &other->shape))
        return false;
    begin_node(b, op, t, &result);
    put_use(b, ", ", other);
    if (strcmp(op, "Sum") == 0)
        put_use(b, ", ", third);
    return true;
}

static bool add_matmul(builder *b, tensor *t)
{
    tensor *other = pick(b);
    if (t->shape.rank != 2 || other->shape.rank != 2 || t->shape.dims[1] != other->shape.dims[0])
        return false;
    begin_node(b, "MatMul", t, &(shape){2, {t->shape.dims[0], other->shape.dims[1]}});
    put_use(b, ", ", other);
    return true;
}

static bool add_reduction(builder *b, tensor *t)
{
    if (t->shape.rank == 0 || element_count(&t->shape) == 0)
        return false;
    if (one_in(b, 3)) {
        begin_node(b, "Softmax", t, &t->shape);
        return true;
    }
    shape result = t->shape;
    const int axis = below(b, result.rank);
    const bool all = one_in(b, 6);
    result.dims[axis] = 1;
    begin_node(b, "ReduceMean", t, all ? &(shape){0} : &result);
    if (all)
        put(b, ", keepdims=0");
    else
        put_list(b, ", ", &axis, 1);
    return true;
}

static bool add_reshape(builder *b, tensor *t)
{
    int left = element_count(&t->shape);
    if (left == 0)
        return false;
    shape result = {1 + below(b, 3), {0}};
    for (int axis = 0; axis < result.rank; axis++) {
        int dim = axis == result.rank - 1 ? left : 1 + below(b, 4);
        while (left % dim)
            dim--;
        left /= result.dims[axis] = dim;
    }
    begin_node(b, "Reshape", t, &result);
    put_list(b, ", ", result.dims, result.rank);
    return true;
}

static bool add_shape_query(builder *b, tensor *t)
{
    tensor *data = pick_shaped(b, t);
    if (element_count(&t->shape) == 0)
        return false;
    mr_text_format(&b->text, "\ns%d = Shape(", b->name_count);
    put_use(b, "", t);
    put(b, ");");
    begin_node(b, "Reshape", data, &t->shape);
    mr_text_format(&b->text, ", s%d", b->name_count - 1);
    return true;
}

static bool add_identity(builder *b, tensor *t)
{
    begin_node(b, b->options.copies && one_in(b, 2) ? "Copy" : "Identity", t, &t->shape);
    return true;
}

/* Through a narrower or a wider type, and back. */
static bool add_casts(builder *b, tensor *t)
{
    mr_text_format(&b->text, "\nk%d = Cast(", b->name_count);
    put_use(b, "", t);
    put(b, one_in(b, 2) ? ", to=10);" : ", to=11);");
    const int number = define(b, &t->shape);
    mr_text_format(&b->text, "\nt%d = Cast(k%d, to=1", number, number);
    return true;
}

static bool add_slice(builder *b, tensor *t)
{
    if (t->shape.rank == 0 || element_count(&t->shape) == 0)
        return false;
    shape result = t->shape;
    const int axis = below(b, result.rank);
    const int size = result.dims[axis];
    const int start = below(b, size);
    const int step = (one_in(b, 3) ? 2 : 1) * (one_in(b, 5) ? -1 : 1);
    const int most = step > 0 ? (size - start + step - 1) / step : start / -step + 1;
    result.dims[axis] = one_in(b, 30) ? 0 : 1 + below(b, most);
    const int end = start + result.dims[axis] * step;
    begin_node(b, "Slice", t, &result);
    mr_text_format(&b->text, ", [%d], [%d], [%d], [%d]", start, end < 0 ? -999 : end, axis, step);
    return true;
}

static bool add_split(builder *b, tensor *t)
{
    const int axis = t->shape.rank ? below(b, t->shape.rank) : 0;
    if (t->shape.rank == 0 || t->shape.dims[axis] < 2)
        return false;
    shape first = t->shape;
    shape second = t->shape;
    first.dims[axis] = 1 + below(b, t->shape.dims[axis] - 1);
    second.dims[axis] -= first.dims[axis];
    mr_text_format(&b->text, "\nt%d, ", define(b, &first));
    mr_text_format(&b->text, "t%d = Split(", define(b, &second));
    put_use(b, "", t);
    mr_text_format(&b->text, ", [%d,%d], axis=%d", first.dims[axis], second.dims[axis], axis);
    return true;
}

static bool add_transpose(builder *b, tensor *t)
{
    if (t->shape.rank < 2)
        return false;
    int order[MAX_RANK] = {0};
    for (int axis = 0; axis < t->shape.rank; axis++) {
        const int other = below(b, axis + 1);
        order[axis] = order[other];
        order[other] = axis;
    }
    shape result = t->shape;
    for (int axis = 0; axis < result.rank; axis++)
        result.dims[axis] = t->shape.dims[order[axis]];
    begin_node(b, "Transpose", t, &result);
    put_list(b, ", perm=", order, result.rank);
    return true;
}

static bool add_expand(builder *b, tensor *t)
{
    shape result = {0};
    if (t->shape.rank < 3 && one_in(b, 2))
        result.dims[result.rank++] = 1 + below(b, 2);
    for (int axis = 0; axis < t->shape.rank; axis++)
        result.dims[result.rank++] =
            t->shape.dims[axis] == 1 ? 1 + below(b, 4) : t->shape.dims[axis];
    if (result.rank == 0 || element_count(&result) > MAX_ELEMENTS)
        return false;
    begin_node(b, "Expand", t, &result);
    put_list(b, ", ", result.dims, result.rank);
    return true;
}

static bool add_concat(builder *b, tensor *t)
{
    if (t->shape.rank == 0)
        return false;
    const int axis = below(b, t->shape.rank);
    tensor *parts[3] = {t};
    int count = 1;
    shape result = t->shape;
    for (int tries = 2 * below(b, 4); tries > 0 && count < 3; tries--) {
        tensor *part = pick(b);
        shape fitting = t->shape;
        fitting.dims[axis] = part->shape.dims[axis];
        if (!same_shape(&fitting, &part->shape) || (part == parts[count - 1] && !one_in(b, 4)))
            continue;
        result.dims[axis] += part->shape.dims[axis];
        parts[count++] = part;
    }
    if (element_count(&result) > MAX_ELEMENTS)
        return false;
    begin_node(b, "Concat", t, &result);
    for (int i = 1; i < count; i++)
        put_use(b, ", ", parts[i]);
    mr_text_format(&b->text, ", axis=%d", axis);
    return true;
}

static void add_node(builder *b);

static void put_body_input(builder *b, const shape *s)
{
    mr_text_format(&b->text, " input t%d: ", define(b, s));
    put_list(b, "float32", s->dims, s->rank);
    put(b, ";");
}

/* Ends a body with a few nodes and a result that is shaped like `like`. */
static void finish_body(builder *b, tensor *like, int visible_count, const char *returned,
                        int result_count)
{
    b->depth++;
    for (int count = below(b, 4); count > 0; count--)
        add_node(b);
    b->depth--;
    for (int i = 0; i < result_count; i++)
        put_use(b, i ? ", " : returned, pick_shaped(b, like));
    put(b, " }");
    b->visible_count = visible_count;
}

/* Carries two values, and does not run if its condition is false. */
static bool add_state_loop(builder *b, tensor *t)
{
    tensor *second = pick_shaped(b, t);
    const int visible_count = b->visible_count;
    const int number = b->name_count;
    b->name_count += 2;
    mr_text_format(&b->text, "\nt%d, t%d = Loop(2, c%d", number, number + 1, b->condition_count++);
    put_use(b, ", ", t);
    put_use(b, ", ", second);
    put(b, ", body={ input i: int64[]; input go: bool[];");
    put_body_input(b, &t->shape);
    put_body_input(b, &t->shape);
    finish_body(b, t, visible_count, "\nreturn go, ", 2);
    b->visible[b->visible_count++] = (tensor){.number = number, .shape = t->shape};
    b->visible[b->visible_count++] = (tensor){.number = number + 1, .shape = t->shape};
    return true;
}

static bool add_body(builder *b, tensor *t)
{
    const int kind = below(b, 5);
    const int visible_count = b->visible_count;
    if (!b->options.bodies || b->depth == MAX_DEPTH ||
        (kind < (b->options.state ? 4 : 2) && b->condition_count == RANDOM_MAX_CONDITIONS))
        return false;
    if (b->options.state && kind >= 2 && kind < 4)
        return add_state_loop(b, t);
    const int number = b->name_count++;
    if (kind < 2) {
        mr_text_format(&b->text, "\nt%d = If(c%d, then_branch={", number, b->condition_count++);
        finish_body(b, t, visible_count, "\nreturn ", 1);
        put(b, ", else_branch={");
        finish_body(b, t, visible_count, "\nreturn ", 1);
    } else if (kind < 4) {
        mr_text_format(&b->text, "\nt%d = Loop(2, _", number);
        put_use(b, ", ", t);
        put(b, ", body={ input i: int64[]; input go: bool[];");
        put_body_input(b, &t->shape);
        finish_body(b, t, visible_count, "\nreturn go, ", 1);
    } else {
        mr_text_format(&b->text, "\nt%d = Scan(", number);
        put_use(b, "", t);
        put(b, ", [1.5, -2.5], num_scan_inputs=1, body={");
        put_body_input(b, &t->shape);
        put_body_input(b, &(shape){0});
        finish_body(b, t, visible_count, "\nreturn ", 1);
    }
    b->visible[b->visible_count++] = (tensor){.number = number, .shape = t->shape};
    return true;
}

static void add_node(builder *b)
{
    static bool (*const makers[])(builder *, tensor *) = {
        add_unary,     add_unary,  add_unary,  add_unary,       add_binary,  add_binary,
        add_binary,    add_binary, add_matmul, add_reduction,   add_reshape, add_reshape,
        add_identity,  add_casts,  add_slice,  add_slice,       add_slice,   add_split,
        add_transpose, add_expand, add_expand, add_shape_query, add_concat,  add_concat,
        add_transpose, add_body,   add_body,
    };
    if (b->visible_count > MAX_VISIBLE - 16)
        return;
    for (bool added = false; !added;) {
        tensor *t = pick(b);
        added = b->options.state && one_in(b, 10) ? add_body(b, t)
                                                  : makers[below(b, MR_COUNT(makers))](b, t);
    }
    put(b, ");");
}

/* The number of a result with the shape of the state, or -1 if there is none. */
static int pick_next_state(builder *b, int other)
{
    for (int tries = 0; tries < 8; tries++) {
        tensor *t = pick(b);
        if (t->number >= FIRST_STATE + STATE_COUNT && t->number != other &&
            same_shape(&t->shape, &b->visible[FIRST_STATE].shape)) {
            t->is_state = true;
            return t->number;
        }
    }
    return -1;
}

/* Appends the text with gI in place of tN, where N is numbers[I]. */
static void add_renamed(mr_text *out, const char *text, const int *numbers, int count)
{
    for (const char *start = text; *text;) {
        char *end = NULL;
        const bool is_name = text[0] == 't' && isdigit((unsigned char)text[1]) && text > start &&
                             !isalpha((unsigned char)text[-1]);
        const long number = is_name ? strtol(text + 1, &end, 10) : -2;
        int i = 0;
        while (i < count && numbers[i] != number)
            i++;
        if (i < count)
            mr_text_format(out, "g%d", i);
        else
            mr_text_format(out, "%c", *text);
        text = i < count ? end : text + 1;
    }
}

int random_graph(mr_text *out, uint64_t seed, random_graph_options options)
{
    builder b = {.state = seed, .options = options};
    const int states = options.state ? STATE_COUNT : 0;
    for (int i = 0; i < 3 + states; i++)
        define(&b, &(shape){2, {4, 4}});
    mr_text_format(&b.text, "\nt%d = MatMul(x, w);", 2 + states);
    for (int count = 1 + below(&b, options.most_nodes); count > 0; count--)
        add_node(&b);
    int next_states[STATE_COUNT];
    for (int i = 0; i < states; i++)
        next_states[i] = pick_next_state(&b, i ? next_states[0] : -1);

    put_use(&b, "\nreturn ", &b.visible[b.visible_count - 1]);
    for (int i = 2 + states; i < b.visible_count - 1; i++)
        if (b.visible[i].is_state || (b.visible[i].used ? one_in(&b, 12) : !one_in(&b, 8)))
            put_use(&b, ", ", &b.visible[i]);

    mr_text_add(out, "input x: float32[4,4]; const w: float32[4,4];");
    for (int i = 0; i < b.condition_count; i++)
        mr_text_format(out, " input c%d: bool[];", i);
    for (int i = 0; i < states; i++)
        mr_text_format(out, " input h%d: float32[4,4];", i);
    add_renamed(out, mr_text_string(&b.text), next_states, states);
    out->failed |= b.text.failed;
    mr_text_free(&b.text);
    return b.condition_count;
}
