/* The geometry of regions, against listing every address. */
#include <string.h>

#include "engine/op/loops/walk.h"
#include "tests/support/support.h"
#include "verify/hazards/region.h"

enum {
    ROUNDS = 20000,
    MAX_COUNT = 256
};

static int64_t draw(int64_t below)
{
    static uint64_t seed = 1;
    seed = seed * 6364136223846793005U + 1442695040888963407U;
    return (int64_t)(seed >> 33) % below;
}

static mr_shape draw_shape(void)
{
    mr_shape shape = {.rank = (int)draw(5)};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = 1 + draw(4);
    return shape;
}

static mr_layout draw_layout(const mr_shape *shape)
{
    static const int64_t strides[] = {0, 1, 1, 2, 3, 4, 6, 8, 12, 16, 24, 48, -1, -4, -12};
    mr_layout layout = {.offset = 200 + draw(12)};
    for (int axis = 0; axis < shape->rank; axis++)
        layout.strides[axis] = strides[draw(MR_COUNT(strides))];
    return layout;
}

static int list_addresses(int64_t *out, const mr_layout *layout, const mr_shape *shape)
{
    int64_t index[MR_MAX_RANK] = {0};
    int count = 0;
    do {
        out[count] = layout->offset;
        for (int axis = 0; axis < shape->rank; axis++)
            out[count] += index[axis] * layout->strides[axis];
        count++;
    } while (mr_index_next(index, shape->dims, shape->rank));
    return count;
}

static bool meet(const mr_layout *a, const mr_shape *a_shape, const mr_layout *b,
                 const mr_shape *b_shape, bool at_other_positions)
{
    int64_t first[MAX_COUNT];
    int64_t second[MAX_COUNT];
    const int first_count = list_addresses(first, a, a_shape);
    const int second_count = list_addresses(second, b, b_shape);
    for (int i = 0; i < first_count; i++)
        for (int j = 0; j < second_count; j++)
            if (first[i] == second[j] && (i != j || !at_other_positions))
                return true;
    return false;
}

static void test_overlap_is_exact(void **state)
{
    (void)state;
    int overlaps = 0;
    for (int round = 0; round < ROUNDS; round++) {
        const mr_shape shapes[] = {draw_shape(), draw_shape()};
        const mr_layout layouts[] = {draw_layout(&shapes[0]), draw_layout(&shapes[1])};
        const mr_region a = mr_region_of(&layouts[0], &shapes[0]);
        const mr_region b = mr_region_of(&layouts[1], &shapes[1]);
        const bool want = meet(&layouts[0], &shapes[0], &layouts[1], &shapes[1], false);
        assert_int_equal(mr_regions_overlap(&a, &b), want ? MR_YES : MR_NO);
        overlaps += want;
    }
    assert_in_range(overlaps, ROUNDS / 4, ROUNDS * 3 / 4);
}

static void test_crossing_and_self_overlap_are_exact(void **state)
{
    (void)state;
    for (int round = 0; round < ROUNDS; round++) {
        const mr_shape shape = draw_shape();
        const mr_layout a = draw_layout(&shape);
        const mr_layout b = draw_layout(&shape);
        assert_int_equal(mr_strides_cross(&a, &b, &shape),
                         meet(&a, &shape, &b, &shape, true) ? MR_YES : MR_NO);
        assert_int_equal(mr_strides_distinct(&a, &shape),
                         meet(&a, &shape, &a, &shape, true) ? MR_NO : MR_YES);
    }
}

/* If any strides give these addresses, they are the steps from the first along each axis. */
static bool strides_can_give(const int64_t *addresses, const mr_shape *shape)
{
    mr_layout layout = mr_layout_dense(shape);
    layout.offset = addresses[0];
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->dims[axis] > 1)
            layout.strides[axis] = addresses[layout.strides[axis]] - addresses[0];
    int64_t given[MAX_COUNT];
    const size_t count = (size_t)list_addresses(given, &layout, shape);
    return memcmp(given, addresses, count * sizeof *given) == 0;
}

static void test_a_reshape_is_a_view_whenever_strides_allow(void **state)
{
    (void)state;
    for (int round = 0; round < ROUNDS; round++) {
        const mr_shape from = draw_shape();
        mr_shape to = draw_shape();
        while (mr_shape_count(&to) != mr_shape_count(&from))
            to = draw_shape();
        mr_layout layout = draw_layout(&from);
        int64_t before[MAX_COUNT];
        int64_t after[MAX_COUNT];
        const size_t count = (size_t)list_addresses(before, &layout, &from);
        const bool is_view = mr_layout_reshape(&layout, &from, &to);
        assert_int_equal(is_view, strides_can_give(before, &to));
        list_addresses(after, &layout, is_view ? &to : &from);
        assert_memory_equal(before, after, count * sizeof *before);
    }
}

static void test_huge_tensors_are_decided_without_listing_them(void **state)
{
    (void)state;
    const int64_t side = 100000;
    const mr_shape half = {3, {side, side, side / 2}};
    const mr_layout even = {0, {side * side, side, 2}};
    const mr_layout odd = {1, {side * side, side, 2}};
    const mr_layout right = {side / 2, {side * side, side, 1}};
    const mr_layout left = {0, {side * side, side, 1}};
    const mr_region regions[] = {mr_region_of(&even, &half), mr_region_of(&odd, &half),
                                 mr_region_of(&left, &half), mr_region_of(&right, &half)};
    assert_int_equal(mr_regions_overlap(&regions[0], &regions[1]), MR_NO);
    assert_int_equal(mr_regions_overlap(&regions[2], &regions[3]), MR_NO);
    assert_int_equal(mr_regions_overlap(&regions[1], &regions[3]), MR_YES);
    assert_int_equal(mr_strides_cross(&even, &left, &half), MR_YES);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_overlap_is_exact),
        cmocka_unit_test(test_crossing_and_self_overlap_are_exact),
        cmocka_unit_test(test_a_reshape_is_a_view_whenever_strides_allow),
        cmocka_unit_test(test_huge_tensors_are_decided_without_listing_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
