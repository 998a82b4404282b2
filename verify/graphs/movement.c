/* Recipes of the operators that only move elements. */
#include "base/checked.h"
#include "verify/graphs/recipes.h"

/* The same elements with two axes merged, one split, or all of them flat. */
static mr_shape regrouped(mr_drawing *d)
{
    const int at = mr_draw_any_axis(d);
    const int64_t size = d->shape.rank ? d->shape.dims[at] : 1;
    const bool merges = at + 1 < d->shape.rank && mr_build_one_in(d->b, 2);
    if (d->shape.rank == 0 || mr_build_rarely(d->b, 8))
        return (mr_shape){1, {mr_shape_count(&d->shape)}};
    const int64_t factor = size % 2 == 0 ? 2 : size % 3 == 0 ? 3 : 1;
    mr_shape shape = {0};
    for (int axis = 0; axis < d->shape.rank; axis++) {
        if (axis == at && !merges) {
            shape.dims[shape.rank++] = size / factor;
            shape.dims[shape.rank++] = factor;
        } else if (axis == at + 1 && merges) {
            shape.dims[at] *= d->shape.dims[axis];
        } else {
            shape.dims[shape.rank++] = d->shape.dims[axis];
        }
    }
    return shape;
}

static bool reshape(mr_drawing *d)
{
    mr_builder *b = d->b;
    mr_shape shape = b->plain || mr_build_one_in(b, 8) ? d->shape : regrouped(d);
    if (shape.rank > 1 && (b->plain || mr_build_one_in(b, 4))) {
        const int64_t last = shape.dims[shape.rank - 1];
        shape.dims[shape.rank - 1] = shape.dims[shape.rank - 2];
        shape.dims[shape.rank - 2] = last;
    }
    for (int axis = 0; axis < shape.rank && axis < d->shape.rank; axis++)
        if (shape.dims[axis] == d->shape.dims[axis] && mr_build_rarely(b, 6))
            shape.dims[axis] = 0;
    if (shape.rank > 0 && mr_build_rarely(b, 3))
        shape.dims[mr_build_between(b, 0, shape.rank - 1)] = -1;
    mr_draft_operand(&d->draft, mr_draw_sizes(d, shape.rank, shape.dims));
    return true;
}

static bool flatten(mr_drawing *d)
{
    const int rank = d->shape.rank;
    mr_draw_int(d, "axis", mr_build_rarely(d->b, 2) ? mr_build_between(d->b, -rank, rank) : 1, 1);
    return true;
}

static bool squeeze(mr_drawing *d)
{
    int64_t axes[MR_MAX_RANK];
    int count = 0;
    for (int axis = 0; axis < d->shape.rank; axis++)
        if (d->shape.dims[axis] == 1 && (count == 0 || mr_build_one_in(d->b, 2)))
            axes[count++] = mr_draw_wrapped(d, axis, d->shape.rank);
    if (!mr_build_rarely(d->b, 5))
        mr_draft_axes(&d->draft, d->b, count, axes);
    return count > 0;
}

static bool unsqueeze(mr_drawing *d)
{
    const int count = mr_build_rarely(d->b, 4) ? 2 : 1;
    const int rank = d->shape.rank + count;
    const int64_t first = d->b->plain ? 0 : mr_build_between(d->b, 0, rank - 1);
    int64_t axes[] = {first, (first + mr_build_between(d->b, 1, rank - 1)) % rank};
    for (int i = 0; i < count; i++)
        axes[i] = mr_draw_wrapped(d, axes[i], rank);
    mr_draft_axes(&d->draft, d->b, count, axes);
    return true;
}

static bool transpose(mr_drawing *d)
{
    const int rank = d->shape.rank;
    const bool shuffles = mr_build_rarely(d->b, 2);
    int64_t order[MR_MAX_RANK] = {0};
    for (int axis = 1; axis < rank; axis++) {
        const int64_t place =
            shuffles ? mr_build_between(d->b, 0, axis) : axis - (axis == rank - 1);
        order[axis] = order[place];
        order[place] = axis;
    }
    if (!mr_build_rarely(d->b, 8))
        mr_draft_list(&d->draft, "perm", rank, order);
    return true;
}

/* The first half of the channels. */
static bool plain_slice(mr_drawing *d)
{
    const int64_t axis = d->shape.rank > 1;
    const int64_t operands[] = {0, (d->shape.dims[axis] + 1) / 2, axis, 1};
    for (size_t i = 0; i < MR_COUNT(operands); i++)
        mr_draft_operand(&d->draft, mr_build_ints(d->b, 1, &operands[i]));
    return true;
}

static bool slice(mr_drawing *d)
{
    mr_builder *b = d->b;
    if (b->plain)
        return plain_slice(d);
    int64_t axes[MR_MAX_RANK];
    int64_t starts[MR_MAX_RANK];
    int64_t ends[MR_MAX_RANK];
    int64_t steps[MR_MAX_RANK];
    const int count = mr_draw_axes(axes, d, d->shape.rank);
    bool stepped = false;
    for (int i = 0; i < count; i++) {
        const int64_t size = d->shape.dims[axes[i] < 0 ? axes[i] + d->shape.rank : axes[i]];
        const int64_t first = mr_build_one_in(b, 2) ? 0 : mr_build_between(b, 0, size - 1);
        const int64_t last =
            mr_build_one_in(b, 2) ? size - 1 : mr_build_between(b, first, size - 1);
        steps[i] = mr_build_rarely(b, 4) ? mr_build_between(b, 2, 3) : 1;
        if (mr_build_rarely(b, 5)) {
            steps[i] = -steps[i];
            starts[i] = mr_draw_wrapped(d, last, size);
            ends[i] = first == 0 ? -INT64_MAX : mr_draw_wrapped(d, first - 1, size);
        } else {
            starts[i] = mr_draw_wrapped(d, first, size);
            ends[i] = last + 1 < size         ? mr_draw_wrapped(d, last + 1, size)
                      : mr_build_rarely(b, 2) ? INT64_MAX
                                              : size;
        }
        stepped |= steps[i] != 1;
    }
    mr_draft_operand(&d->draft, mr_build_ints(b, count, starts));
    mr_draft_operand(&d->draft, mr_build_ints(b, count, ends));
    mr_draft_operand(&d->draft, mr_build_ints(b, count, axes));
    if (stepped || !mr_build_rarely(b, 2))
        mr_draft_operand(&d->draft, mr_build_ints(b, count, steps));
    return true;
}

static int channels_or_any_axis(mr_drawing *d)
{
    return d->shape.rank < 2 || mr_build_rarely(d->b, 2) ? mr_draw_any_axis(d) : 1;
}

static bool split(mr_drawing *d)
{
    mr_builder *b = d->b;
    const int axis = channels_or_any_axis(d);
    const int64_t size = d->shape.dims[axis];
    const int count = size > 2 && mr_build_rarely(b, 3) ? 3 : 2;
    const bool even = size % count == 0 && !mr_build_rarely(b, 2);
    int64_t parts[] = {even ? size / count : mr_build_between(b, 1, size - count + 1),
                       even ? size / count : 1, 0};
    parts[count - 1] = size - parts[0] - (count == 3 ? parts[1] : 0);
    d->draft.result_count = count;
    mr_draw_int(d, "axis", mr_draw_wrapped(d, axis, d->shape.rank), 0);
    if (even && mr_build_rarely(b, 2)) {
        if (b->opset >= 18)
            mr_draft_attr(&d->draft, "num_outputs=%d", count);
    } else if (b->opset >= 13) {
        mr_draft_operand(&d->draft, mr_build_ints(b, count, parts));
    } else {
        mr_draft_list(&d->draft, "split", count, parts);
    }
    return size >= count;
}

static bool concat(mr_drawing *d)
{
    mr_builder *b = d->b;
    const int axis = channels_or_any_axis(d);
    const int count = mr_build_rarely(b, 3) ? (int)mr_build_between(b, 1, 4) : 2;
    const int64_t place = mr_build_between(b, 0, count - 1);
    d->draft.operand_count = 0;
    for (int slot = 0; slot < count; slot++) {
        mr_shape shape = d->shape;
        if (mr_build_rarely(b, 4))
            shape.dims[axis] = mr_build_between(b, 1, 4);
        mr_draft_operand(&d->draft, slot == place ? d->x : mr_draw_partner(d, shape));
    }
    mr_draft_attr(&d->draft, "axis=%d", (int)mr_draw_wrapped(d, axis, d->shape.rank));
    return true;
}

static bool expand(mr_drawing *d)
{
    mr_builder *b = d->b;
    mr_shape shape = {0};
    if (mr_build_rarely(b, 3))
        shape.dims[shape.rank++] = mr_build_between(b, 1, 3);
    for (int axis = 0; axis < d->shape.rank; axis++) {
        const int64_t size = d->shape.dims[axis];
        const bool varies = mr_build_rarely(b, 2);
        shape.dims[shape.rank++] = !varies ? size : size == 1 ? mr_build_between(b, 2, 4) : 1;
    }
    const int dropped = shape.rank > 1 && mr_build_rarely(b, 6);
    mr_draft_operand(&d->draft, mr_draw_sizes(d, shape.rank - dropped, shape.dims + dropped));
    return shape.rank > 0;
}

static bool tile(mr_drawing *d)
{
    int64_t repeats[MR_MAX_RANK];
    for (int axis = 0; axis < d->shape.rank; axis++)
        repeats[axis] = mr_build_one_in(d->b, 3) ? mr_build_between(d->b, 2, 3) : 1;
    mr_draft_operand(&d->draft, mr_draw_sizes(d, d->shape.rank, repeats));
    return true;
}

/* Only a constant pad crops, as runtimes disagree on what is reflected then. */
static bool pad(mr_drawing *d)
{
    static const char *const modes[] = {"constant", "reflect", "edge"};
    mr_builder *b = d->b;
    const int rank = d->shape.rank;
    const char *mode = mr_build_rarely(b, 2) ? MR_PICK(b, modes) : modes[0];
    const bool crops = mode == modes[0] && mr_build_rarely(b, 3);
    const int first = rank > 2 && !mr_build_rarely(b, 4) ? 2 : 0;
    int64_t pads[2 * MR_MAX_RANK] = {0};
    for (int axis = first; axis < rank; axis++) {
        const int64_t size = d->shape.dims[axis];
        const int64_t most = mode == modes[1] ? mr_min(size - 1, 2) : 2;
        for (int end = axis; end < 2 * rank; end += rank)
            pads[end] = b->plain ? 1 : mr_build_between(b, crops && size > 2 ? -1 : 0, most);
    }
    mr_draft_operand(&d->draft, mr_draw_sizes(d, 2 * rank, pads));
    if (mode == modes[0] && mr_build_rarely(b, 3))
        mr_draft_operand(&d->draft, mr_build_weight(b, d->dtype, (mr_shape){0}));
    mr_draw_string(d, "mode", mode, "constant");
    return true;
}

static mr_tensor *draw_indices(mr_drawing *d, mr_shape shape, int64_t size)
{
    const int64_t lowest = mr_build_rarely(d->b, 3) ? -size : 0;
    return mr_build_weight_in(d->b, MR_I64, shape, (double)lowest, (double)(size - 1));
}

static bool gather(mr_drawing *d)
{
    const int axis = mr_draw_any_axis(d);
    mr_shape shape = d->shape;
    if (mr_drawing_is(d, "Gather"))
        shape.rank = (int)mr_build_between(d->b, 0, 2);
    for (int i = 0; i < shape.rank; i++)
        if (mr_drawing_is(d, "Gather") || i == axis)
            shape.dims[i] = mr_build_between(d->b, 1, 4);
    mr_draft_operand(&d->draft, draw_indices(d, shape, d->shape.dims[axis]));
    mr_draw_int(d, "axis", mr_draw_wrapped(d, axis, d->shape.rank), 0);
    return true;
}

static bool gather_nd(mr_drawing *d)
{
    const int64_t depth = mr_build_between(d->b, 1, d->shape.rank);
    int64_t shortest = d->shape.dims[0];
    for (int axis = 1; axis < depth; axis++)
        shortest = mr_min(shortest, d->shape.dims[axis]);
    const mr_shape tuples = {2, {mr_build_between(d->b, 1, 3), depth}};
    mr_draft_operand(&d->draft, draw_indices(d, tuples, shortest));
    return true;
}

/* One slice is written, so that no index repeats. */
static bool scatter(mr_drawing *d)
{
    const bool whole_slice = mr_drawing_is(d, "ScatterND");
    const int axis = whole_slice ? 0 : mr_draw_any_axis(d);
    mr_shape updates = d->shape;
    updates.dims[axis] = 1;
    mr_draft_operand(&d->draft, draw_indices(d, whole_slice ? (mr_shape){2, {1, 1}} : updates,
                                             d->shape.dims[axis]));
    mr_draft_operand(&d->draft, mr_draw_partner(d, updates));
    if (!whole_slice)
        mr_draw_int(d, "axis", mr_draw_wrapped(d, axis, d->shape.rank), 0);
    if (d->b->opset >= 16 && d->dtype != MR_BOOL && mr_build_rarely(d->b, 3))
        mr_draft_attr(&d->draft, "reduction=%s", mr_build_one_in(d->b, 2) ? "add" : "mul");
    return true;
}

static bool blocks(mr_drawing *d)
{
    mr_draft_attr(&d->draft, "blocksize=2");
    if (mr_drawing_is(d, "DepthToSpace"))
        mr_draw_string(d, "mode", mr_build_rarely(d->b, 2) ? "CRD" : "DCR", "DCR");
    return true;
}

static bool triangle(mr_drawing *d)
{
    if (mr_build_rarely(d->b, 2))
        mr_draft_operand(&d->draft,
                         mr_build_scalar(d->b, MR_I64, (double)mr_build_between(d->b, -2, 2)));
    mr_draw_int(d, "upper", mr_build_one_in(d->b, 2), 1);
    return true;
}

const mr_recipe mr_movement_recipes[] = {
    {.op = "Identity", "reshaping"},
    {.op = "Dropout", "reshaping"},
    {.op = "Reshape", "reshaping", reshape},
    {.op = "Flatten", "reshaping", flatten, 1},
    {.op = "Squeeze", "reshaping", squeeze, 1},
    {.op = "Unsqueeze", "reshaping", unsqueeze},
    {.op = "Transpose", NULL, transpose, 1},
    {.op = "Slice", NULL, slice, 1},
    {.op = "Split", NULL, split, 1},
    {.op = "Concat", NULL, concat, 1},
    {.op = "Expand", NULL, expand},
    {.op = "Tile", NULL, tile, 1},
    {.op = "Pad", NULL, pad, 1, MR_NUMBERS},
    {.op = "Gather", "gather", gather, 1},
    {.op = "GatherElements", "gather", gather, 1},
    {.op = "GatherND", "gather", gather_nd, 1},
    {.op = "ScatterElements", "scatter", scatter, 1},
    {.op = "ScatterND", "scatter", scatter, 1},
    {.op = "DepthToSpace", "blocks", blocks, 4},
    {.op = "SpaceToDepth", "blocks", blocks, 4},
    {.op = "Trilu", NULL, triangle, 2},
    {.op = "Shape", NULL, NULL, 1},
    {0},
};
