#include "verify/noise/choices.h"

#include <math.h>
#include <string.h>

#include "engine/graph/convert.h"
#include "engine/op/dispatch.h"
#include "engine/op/shape_helpers.h"

typedef struct chooser {
    const mr_choices *choices;
    const mr_tensor_map *side;
} chooser;

static const mr_array *choice_in(const mr_tensor_map *side, const mr_ranking *ranking)
{
    const mr_array *indices =
        ranking->indices ? mr_tensor_map_find(side, ranking->indices->name) : NULL;
    return indices && indices->kind == MR_DENSE && indices->dtype == MR_I64 ? indices : NULL;
}

/* Takes a line's indices if they are distinct, and each one's score ties with that of its rank. */
static mr_status choose_best(mr_call *call, const mr_ranking *ranking, const mr_array *choice,
                             mr_error *err)
{
    const int axis = ranking->axis;
    MR_TRY(mr_call_run(call, err));
    const mr_array *x = call->in[0];
    mr_array *values = call->out[0];
    mr_array *indices = mr_call_output(call, 1);
    if (!values || !indices || x->shape.rank == 0 ||
        !mr_shape_same(&choice->shape, &indices->shape))
        return MR_OK;
    const mr_around at = mr_shape_around(&x->shape, axis);
    const int64_t k = indices->shape.dims[axis];
    const int64_t *chosen = choice->data;
    const size_t size = (size_t)mr_dtype_bits(x->dtype) / 8;
    int64_t *taken_in = mr_arena_alloc(call->scratch, (size_t)at.length, sizeof(int64_t));
    if (!taken_in)
        return mr_no_memory(err);
    for (int64_t line = 0; line < at.outer * at.inner; line++) {
        const int64_t from = line / at.inner * at.length * at.inner + line % at.inner;
        const int64_t first = line / at.inner * k * at.inner + line % at.inner;
        const int64_t end = first + k * at.inner;
        int64_t to = first;
        for (; to < end && chosen[to] >= 0 && chosen[to] < at.length; to += at.inner) {
            const double score = mr_get_double(x->data, x->dtype, from + chosen[to] * at.inner);
            const double due = mr_get_double(values->data, values->dtype, to);
            if (taken_in[chosen[to]] > line ||
                !(score == due || fabs(score - due) <= ranking->margin))
                break;
            taken_in[chosen[to]] = line + 1;
        }
        for (int64_t i = first; to == end && i < end; i += at.inner) {
            ((int64_t *)indices->data)[i] = chosen[i];
            memcpy((char *)values->data + (size_t)i * size,
                   (const char *)x->data + (size_t)(from + chosen[i] * at.inner) * size, size);
        }
    }
    return MR_OK;
}

/* Raises the scores of the chosen boxes by the margin, so that they win their ties. */
static mr_status choose_boxes(mr_call *call, const mr_ranking *ranking, const mr_array *choice,
                              mr_error *err)
{
    const mr_array *scores = call->in[1];
    if (choice->shape.rank != 2 || choice->shape.dims[1] != 3 || mr_array_bytes(scores) == 0)
        return mr_call_run(call, err);
    mr_array raised = *scores;
    mr_call favoured = *call;
    float *to = mr_arena_copy(call->scratch, scores->data, (size_t)mr_array_bytes(scores));
    favoured.in = (const mr_array **)mr_arena_copy(call->scratch, (const void *)call->in,
                                                   (size_t)call->in_count * sizeof(mr_array *));
    if (!to || !favoured.in)
        return mr_no_memory(err);
    raised.data = to;
    favoured.in[1] = &raised;
    const int64_t count = choice->shape.dims[0];
    for (int64_t rank = 0; rank < count; rank++) {
        const int64_t *row = (const int64_t *)choice->data + 3 * rank;
        int64_t at = 0;
        for (int axis = 0; axis < 3 && at >= 0; axis++) {
            const int64_t length = scores->shape.dims[axis];
            at = row[axis] >= 0 && row[axis] < length ? at * length + row[axis] : -1;
        }
        if (at >= 0)
            to[at] = (float)((double)((const float *)scores->data)[at] + ranking->margin);
    }
    return mr_call_run(&favoured, err);
}

static mr_status run_with_choice(void *context, mr_call *call, mr_error *err)
{
    const chooser *c = context;
    for (size_t i = 0; i < c->choices->ranking_count; i++) {
        const mr_ranking *ranking = &c->choices->rankings[i];
        const mr_array *choice = ranking->node == call->node ? choice_in(c->side, ranking) : NULL;
        if (choice)
            return (mr_ranking_suppresses(ranking) ? choose_boxes : choose_best)(call, ranking,
                                                                                 choice, err);
    }
    return mr_call_run(call, err);
}

static bool are_alike(const mr_array *a, const mr_array *b)
{
    return a && b && a->kind == MR_DENSE && b->kind == MR_DENSE && a->dtype == b->dtype &&
           mr_dtype_in(a->dtype, MR_MOVABLE) && mr_shape_same(&a->shape, &b->shape);
}

static bool choose_otherwise(const mr_choices *choices, const mr_tensor_map *a,
                             const mr_tensor_map *b)
{
    for (size_t i = 0; i < choices->ranking_count; i++) {
        const mr_array *x = choice_in(a, &choices->rankings[i]);
        const mr_array *y = choice_in(b, &choices->rankings[i]);
        if (are_alike(x, y) && mr_array_bytes(x) > 0 &&
            memcmp(x->data, y->data, (size_t)mr_array_bytes(x)) != 0)
            return true;
    }
    return false;
}

/* An integer that is not `from` is wrong, and must not be `to` afterwards. */
static bool move(mr_array *array, const mr_array *from, const mr_array *to)
{
    const mr_dtype dtype = array->dtype;
    const size_t size = (size_t)mr_dtype_bits(dtype) / 8;
    bool moved = false;
    for (int64_t i = mr_shape_count(&array->shape) - 1; i >= 0; i--) {
        char *own = (char *)array->data + (size_t)i * size;
        const char *before = (const char *)from->data + (size_t)i * size;
        const char *after = (const char *)to->data + (size_t)i * size;
        if (memcmp(before, after, size) == 0)
            continue;
        moved = true;
        if (memcmp(own, before, size) == 0)
            memcpy(own, after, size);
        else if (mr_dtype_is_float(dtype))
            mr_set_double(own, dtype, 0,
                          mr_get_double(own, dtype, 0) - mr_get_double(before, dtype, 0) +
                              mr_get_double(after, dtype, 0));
        else if (memcmp(own, after, size) == 0)
            memcpy(own, before, size);
    }
    return moved;
}

bool mr_choices_align(const mr_choices *choices, mr_tensor_map *actual,
                      const mr_tensor_map *expected)
{
    if (!choose_otherwise(choices, actual, expected))
        return false;
    chooser c = {choices, actual};
    mr_session_options options = *choices->limits;
    options.run_node = run_with_choice;
    options.run_node_context = &c;
    mr_session *session = NULL;
    mr_tensor_map from = {0};
    mr_tensor_map to = {0};
    mr_error unused;
    bool ran = mr_session_new(&session, choices->graph, &options, &unused) == MR_OK &&
               mr_session_run(&from, session, choices->inputs, &unused) == MR_OK;
    c.side = expected;
    ran = ran && mr_session_run(&to, session, choices->inputs, &unused) == MR_OK;
    bool moved = false;
    for (size_t i = 0; ran && i < choices->ranking_count; i++)
        moved |= mr_ranking_untie(&choices->rankings[i], actual, &from);
    for (size_t i = 0; ran && i < actual->count; i++) {
        mr_named_array *item = &actual->items[i];
        const mr_array *before = mr_tensor_map_find(&from, item->name);
        const mr_array *after = mr_tensor_map_find(&to, item->name);
        if (are_alike(&item->array, before) && are_alike(before, after))
            moved |= move(&item->array, before, after);
    }
    mr_tensor_map_free(&from);
    mr_tensor_map_free(&to);
    mr_session_free(session);
    return moved;
}
