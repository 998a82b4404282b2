/* Non-maximum suppression. The runtime keeps its candidates in the C++ library's binary heap, whose
 * moves decide between equal scores. Those are common after quantised layers, so the heap here
 * makes the same moves as that of LiteRT for Linux. */
#include "base/budget.h"
#include "engine/kernels/maths.h"
#include "engine/ops/tflite/boxes.h"

typedef struct candidate {
    float score;
    int32_t box;
    int32_t compared; /* with so many of the selected boxes */
} candidate;

typedef struct heap {
    candidate *items;
    int64_t count;
} heap;

static void rise(heap *h, int64_t hole, candidate item)
{
    for (; hole > 0 && h->items[(hole - 1) / 2].score < item.score; hole = (hole - 1) / 2)
        h->items[hole] = h->items[(hole - 1) / 2];
    h->items[hole] = item;
}

static void push(heap *h, candidate item)
{
    rise(h, h->count++, item);
}

/* The hole sinks to a leaf, to the right between equals, and the last item rises from there. */
static candidate pop(heap *h)
{
    const candidate best = h->items[0];
    const candidate last = h->items[--h->count];
    int64_t hole = 0;
    for (int64_t child = 1; child < h->count; hole = child, child = 2 * hole + 1) {
        child += child + 1 < h->count && h->items[child + 1].score >= h->items[child].score;
        h->items[hole] = h->items[child];
    }
    rise(h, hole, last);
    return best;
}

typedef struct selection {
    const mr_detection_box *boxes;
    float overlap_limit; /* both limits are exclusive */
    float score_limit;
    float decay; /* 0 unless suppression is soft */
    int32_t *indices;
    float *scores;
    int32_t count;
} selection;

/* Holds a candidate against the boxes that were selected since its last turn, the newest first.
 * Returns false if one suppresses it outright. */
static bool survives(candidate *next, const selection *s)
{
    for (int32_t k = s->count - 1; k >= next->compared && next->score > s->score_limit; k--) {
        const float overlap = mr_box_overlap(&s->boxes[next->box], &s->boxes[s->indices[k]]);
        if (overlap >= s->overlap_limit)
            return false;
        if (s->decay != 0)
            next->score *= (float)mr_exp(s->decay * overlap * overlap);
    }
    next->compared = s->count;
    return true;
}

/* As in the runtime, a selected box goes back into the heap, and later suppresses itself. One
 * without area does not, and is selected again. */
static void select_boxes(selection *s, heap *h, int64_t most)
{
    most = most < h->count ? most : h->count;
    while (s->count < most && h->count > 0 && !mr_should_stop(64 * ((int64_t)s->count + 1))) {
        candidate next = pop(h);
        const float score = next.score;
        if (!survives(&next, s))
            continue;
        if (next.score == score) {
            s->indices[s->count] = next.box;
            s->scores[s->count++] = score;
        }
        if (next.score > s->score_limit)
            push(h, next);
    }
}

/* Only in a run does it give the number itself. */
static float real_scalar(mr_composer *c, int slot)
{
    const mr_array *x = c->in[slot];
    if (x->dtype != MR_F32 || x->shape.rank != 0)
        mr_compose_fail(c, MR_INVALID, "operand %d must be a float32 scalar", slot);
    return c->status == MR_OK && x->data ? *(const float *)x->data : 0;
}

/* Version 5 has the sigma of soft suppression, and also gives the scores. */
static const mr_array *non_max_suppression(mr_composer *c)
{
    const bool scored = c->in_count > 5;
    const mr_array *scores = c->in[1];
    const float sigma = scored ? real_scalar(c, 5) : 0;
    selection s = {.boxes = c->in[0]->data,
                   .overlap_limit = real_scalar(c, 3),
                   .score_limit = real_scalar(c, 4),
                   .decay = sigma > 0 ? -0.5F / sigma : 0};
    mr_tflite_list most;
    if (!mr_tflite_has_rank(c, 1, 1) || !mr_tflite_ints(&most, c, 2, 1) ||
        !mr_shape_known(&scores->shape) || !mr_shape_known(&c->in[0]->shape))
        return mr_compose_unknown();
    const int64_t count = scores->shape.dims[0];
    if (c->in[0]->dtype != MR_F32 || scores->dtype != MR_F32 || most.at[0] < 0 ||
        count > INT32_MAX || !mr_shape_same(&c->in[0]->shape, &(mr_shape){2, {count, 4}}))
        return mr_compose_fail(c, MR_INVALID,
                               "it needs a float32 box and score for each of its candidates, and a "
                               "count that is not negative");
    heap h = {mr_compose_array(c, MR_U8, &(mr_shape){2, {count, sizeof(candidate)}})->data, 0};
    mr_array *indices = mr_box_results(c, MR_I32, (mr_shape){1, {most.at[0]}});
    mr_array *kept_scores = mr_box_results(c, MR_F32, indices->shape);
    mr_array *kept = mr_box_results(c, MR_I32, (mr_shape){0});
    if (kept->data) {
        const float *given = scores->data;
        for (int32_t i = 0; i < count && mr_keeps_going(i); i++)
            if (given[i] > s.score_limit)
                push(&h, (candidate){given[i], i, 0});
        s.indices = indices->data;
        s.scores = kept_scores->data;
        select_boxes(&s, &h, most.at[0]);
        *(int32_t *)kept->data = s.count;
    }
    mr_compose_yield(c, 1, scored ? kept_scores : kept);
    mr_compose_yield(c, 2, kept);
    return indices;
}

static void suppression_types(mr_call *call)
{
    for (int i = 0; i < call->out_count; i++)
        if (call->out[i])
            call->out[i]->dtype = i == 1 && call->in_count > 5 ? MR_F32 : MR_I32;
}

#define SUPPRESSION(op, count, how)                                                               \
    {                                                                                             \
        MR_TFLITE_BASE(MR_TFLITE_DOMAIN, op, count, count, ""), MR_COMPOSED(non_max_suppression), \
            .max_outputs = (count)-3, .result_types = suppression_types, .arithmetic = (how),     \
            MR_DOMAINS({MR_OPERAND(2), MR_RANGE(1, 4)})                                           \
    }

const mr_op mr_ops_tflite_suppression[] = {
    SUPPRESSION("NON_MAX_SUPPRESSION_V4", 5, MR_SELECTS),
    SUPPRESSION("NON_MAX_SUPPRESSION_V5", 6, MR_ROUNDS),
    {0},
};
