/* An entry is all that the outputs hold for one rank: a score, an index, a box. Whole entries are
 * exchanged, so a score that has come apart from its box is still wrong. */
#include "verify/noise/ties.h"

#include <math.h>

#include "engine/graph/convert.h"
#include "engine/op/op.h"

bool mr_ranking_of(mr_ranking *out, const mr_node *node)
{
    const mr_op *op = mr_op_find(node);
    if (!op || op->arithmetic != MR_RANKS || !node->outputs[0])
        return false;
    if (op->max_outputs < 2)
        *out = (mr_ranking){.node = node, .scored = node->inputs[1], .indices = node->outputs[0]};
    else
        *out = (mr_ranking){.node = node,
                            .scored = node->outputs[0],
                            .indices = node->output_count > 1 ? node->outputs[1] : NULL};
    return true;
}

bool mr_ranking_suppresses(const mr_ranking *ranking)
{
    return ranking->indices == ranking->node->outputs[0];
}

static bool list_entries(mr_ranking *ranking, mr_arena *arena, const mr_tensor_map *values)
{
    const mr_array *scores = mr_tensor_map_find(values, ranking->scored->name);
    const mr_shape *shape = scores->shape.rank > 0 ? &scores->shape : &(mr_shape){1, {1}};
    const mr_array *rows =
        mr_ranking_suppresses(ranking) ? mr_tensor_map_find(values, ranking->indices->name) : NULL;
    const int64_t given = mr_node_int(ranking->node, "axis", mr_node_int(ranking->node, "dim", -1));
    const int axis = (int)(given + shape->rank) % shape->rank;
    ranking->axis = axis;
    ranking->shape = rows ? (mr_shape){1, {rows->shape.dims[0]}} : *shape;
    ranking->stride = mr_shape_product(shape, axis + 1, shape->rank);
    const int64_t count = mr_shape_count(&ranking->shape);
    ranking->scores = mr_arena_alloc(arena, (size_t)count, sizeof(double));
    ranking->lines = mr_arena_alloc(arena, (size_t)count, sizeof(int64_t));
    if (!ranking->scores || !ranking->lines)
        return false;
    for (int64_t i = 0; i < count; i++) {
        const int64_t *row = rows ? (const int64_t *)rows->data + 3 * i : NULL;
        const int64_t at = row ? (row[0] * shape->dims[1] + row[1]) * shape->dims[2] + row[2] : i;
        ranking->scores[i] = mr_get_double(scores->data, scores->dtype, at);
        ranking->lines[i] = at / ranking->stride / shape->dims[axis];
    }
    return true;
}

bool mr_ranking_follow(mr_ranking *ranking, mr_arena *arena, const mr_graph *graph,
                       const mr_tensor_map *values)
{
    const mr_node *node = ranking->node;
    const mr_block *main = graph->main;
    bool *follows = mr_arena_alloc(arena, (size_t)graph->tensor_count, sizeof(bool));
    ranking->outputs =
        (const char **)mr_arena_alloc(arena, (size_t)main->output_count, sizeof(char *));
    if (!follows || !ranking->outputs)
        return false;
    for (int i = 0; i < main->node_count; i++) {
        const mr_node *next = main->nodes[i];
        bool reads = next == node;
        for (int k = 0; k < mr_node_read_count(next); k++)
            reads |= mr_node_read(next, k) && follows[mr_node_read(next, k)->id];
        for (int slot = 0; slot < next->output_count; slot++)
            if (next->outputs[slot])
                follows[next->outputs[slot]->id] = reads;
    }
    for (int slot = 0; slot < main->output_count; slot++) {
        if (follows[main->outputs[slot]->id])
            ranking->outputs[ranking->output_count++] = main->outputs[slot]->name;
        follows[main->outputs[slot]->id] = false;
    }
    return list_entries(ranking, arena, values);
}

/* One output as entries. */
typedef struct entries {
    const mr_array *actual;
    const mr_array *expected;
    int64_t width; /* in elements; 0 if the output has no axis of ranks */
} entries;

static entries entries_of(const mr_ranking *ranking, size_t output, const mr_tensor_map *actual,
                          const mr_tensor_map *expected)
{
    const mr_shape *scores = &ranking->shape;
    entries e = {mr_tensor_map_find(actual, ranking->outputs[output]),
                 mr_tensor_map_find(expected, ranking->outputs[output]), 0};
    if (!e.actual || !e.expected || e.actual->kind != MR_DENSE || e.expected->kind != MR_DENSE ||
        e.actual->dtype != e.expected->dtype || !mr_dtype_in(e.actual->dtype, MR_MOVABLE) ||
        !mr_shape_same(&e.actual->shape, &e.expected->shape))
        return e;
    const mr_shape *shape = &e.actual->shape;
    const int64_t last = scores->dims[scores->rank - 1];
    for (int axis = shape->rank - 1; axis >= 0; axis--)
        if ((shape->dims[axis] == last || last == 1) &&
            mr_shape_product(shape, 0, axis + 1) == mr_shape_count(scores))
            e.width = mr_shape_product(shape, axis + 1, shape->rank);
    return e;
}

static double distance(const mr_ranking *ranking, const mr_tensor_map *actual, int64_t from,
                       const mr_tensor_map *expected, int64_t to)
{
    double sum = 0;
    for (size_t k = 0; k < ranking->output_count; k++) {
        const entries e = entries_of(ranking, k, actual, expected);
        for (int64_t i = 0; i < e.width; i++)
            sum += fabs(mr_get_double(e.actual->data, e.actual->dtype, from * e.width + i) -
                        mr_get_double(e.expected->data, e.expected->dtype, to * e.width + i));
    }
    return sum;
}

static void exchange(const mr_ranking *ranking, mr_tensor_map *actual,
                     const mr_tensor_map *expected, int64_t a, int64_t b)
{
    for (size_t k = 0; k < ranking->output_count; k++) {
        const entries e = entries_of(ranking, k, actual, expected);
        const int64_t size = e.width ? e.width * mr_dtype_bits(e.actual->dtype) / 8 : 0;
        for (int64_t i = 0; i < size; i++) {
            char *bytes = e.actual->data;
            const char kept = bytes[a * size + i];
            bytes[a * size + i] = bytes[b * size + i];
            bytes[b * size + i] = kept;
        }
    }
}

/* A node that is not asked to sort may give any order. */
static bool are_tied(const mr_ranking *ranking, int64_t a, int64_t b)
{
    const double x = ranking->scores[a];
    const double y = ranking->scores[b];
    return ranking->lines[a] == ranking->lines[b] && (x == y || fabs(x - y) <= ranking->margin ||
                                                      mr_node_int(ranking->node, "sorted", 1) == 0);
}

bool mr_ranking_untie(const mr_ranking *ranking, mr_tensor_map *actual,
                      const mr_tensor_map *expected)
{
    const int64_t count = mr_shape_count(&ranking->shape);
    const int64_t step = ranking->stride;
    bool moved = false;
    for (int64_t place = 0; place < count; place++) {
        int64_t best = place;
        double least = distance(ranking, actual, place, expected, place);
        for (int64_t other = place + step; least > 0 && other < count; other += step) {
            if (!are_tied(ranking, place, other))
                break;
            const double d = distance(ranking, actual, other, expected, place);
            best = d < least ? other : best;
            least = fmin(d, least);
        }
        if (best != place)
            exchange(ranking, actual, expected, place, best);
        moved |= best != place;
    }
    return moved;
}
