/* The thread pool, the packing of buffers, and the limits that the host sets. */
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "engine/kernels/host.h"
#include "engine/kernels/pool.h"
#include "engine/runtime/arena_planner.h"
#include "tests/support/random_graph.h"
#include "tests/support/support.h"

enum {
    ITEMS = 500,
    THREADS = 5,
    DEAR = 1 << 20
};

typedef struct tally {
    mr_pool *pool;
    int visits[ITEMS];
    atomic_int busy[THREADS];
    atomic_int clashes;
    atomic_int helped;
} tally;

static void note_worker(void *context, int64_t begin, int64_t end, int worker)
{
    *(int *)context = begin == 0 && end == 2 ? worker : -1;
}

static void visit(void *context, int64_t begin, int64_t end, int worker)
{
    tally *t = context;
    t->clashes += t->busy[worker]++;
    t->helped += worker > 0;
    int nested = -1;
    mr_pool_for(t->pool, 2, DEAR, note_worker, &nested);
    t->clashes += nested != worker;
    for (int64_t i = begin; i < end; i++)
        t->visits[i]++;
    t->busy[worker]--;
}

static void test_every_item_is_done_once_by_a_worker_of_its_own(void **state)
{
    (void)state;
    tally t = {0};
    assert_ok(mr_pool_new(&t.pool, THREADS, &test_error));
    for (int count = 1; count <= ITEMS; count++) {
        if (count % 100 == 0)
            usleep(5000); /* long enough for the workers to fall asleep */
        mr_pool_for(t.pool, count, DEAR, visit, &t);
    }
    for (int i = 0; i < ITEMS; i++)
        assert_int_equal(t.visits[i], ITEMS - i);
    assert_int_equal(t.clashes, 0);
    mr_pool_free(t.pool);
}

static void wait_for_help(void *context, int64_t begin, int64_t end, int worker)
{
    (void)begin;
    (void)end;
    tally *t = context;
    t->helped += worker > 0;
    for (int i = 0; i < 20000 && !t->helped; i++)
        usleep(1000);
}

static void test_sleeping_workers_are_woken_but_not_for_small_jobs(void **state)
{
    (void)state;
    tally t = {0};
    assert_ok(mr_pool_new(&t.pool, 2, &test_error));
    for (int round = 0; round < 2; round++) {
        t.helped = 0;
        mr_pool_for(t.pool, 2, DEAR, wait_for_help, &t);
        assert_true(t.helped > 0);
        usleep(20000);
    }
    int worker = -1;
    mr_pool_for(t.pool, 2, 10, note_worker, &worker);
    assert_int_equal(worker, 0);
    mr_pool_free(t.pool);
    assert_fails(mr_pool_new(&t.pool, -1, &test_error), MR_INVALID, "threads");
}

/* Returns the arena's size as a multiple of the lower bound. Checks each `stride`th buffer. */
static double pack_random(uint64_t seed, int count, int longest_life, int stride)
{
    mr_arena_item *buffers = calloc(count, sizeof *buffers);
    assert_non_null(buffers);
    for (int i = 0; i < count; i++)
        buffers[i] = (mr_arena_item){random_below(&seed, 100000), i,
                                     i + random_below(&seed, longest_life), -1};
    int64_t arena_bytes;
    int64_t bound;
    assert_ok(mr_pack(&arena_bytes, buffers, count, 64, &test_error));
    assert_ok(mr_pack_lower_bound(&bound, buffers, count, &test_error));
    for (const mr_arena_item *a = buffers; a < buffers + count; a += stride) {
        assert_true(a->offset >= 0 && a->offset % 64 == 0);
        assert_true(a->offset + a->size_bytes <= arena_bytes);
        for (const mr_arena_item *b = a + 1; b < buffers + count && b->first <= a->last; b++)
            if (a->size_bytes && b->size_bytes && a->offset < b->offset + b->size_bytes &&
                b->offset < a->offset + a->size_bytes)
                fail_msg("buffers %d and %d overlap", a->first, b->first);
    }
    free(buffers);
    return (double)arena_bytes / (double)bound;
}

static void test_live_buffers_never_overlap_and_little_is_wasted(void **state)
{
    (void)state;
    double total = 0;
    for (int seed = 0; seed < 50; seed++)
        total += pack_random(seed, 100, 6, 1);
    assert_in_range(total / 50 * 100, 100, 104);
}

static void test_a_hundred_thousand_buffers_are_packed_however_long_they_live(void **state)
{
    (void)state;
    assert_true(pack_random(1, 100000, 4, 1) < 1.2);
    assert_true(pack_random(2, 100000, 50000, 1000) < 1.2);
}

static void test_sizes_that_overflow_are_refused(void **state)
{
    (void)state;
    mr_arena_item buffers[] = {{INT64_MAX / 2 + 1, 0, 1, 0}, {INT64_MAX / 2 + 1, 1, 2, 0}};
    int64_t bytes;
    assert_fails(mr_pack(&bytes, buffers, 2, 64, &test_error), MR_LIMIT, "too large");
}

static void put(const char *path, const char *text)
{
    FILE *file = fopen(test_path("%s", path), "w");
    assert_non_null(file);
    fputs(text, file);
    assert_int_equal(fclose(file), 0);
}

static void test_the_tightest_cgroup_limits_hold(void **state)
{
    (void)state;
    const char *const folders[] = {"cg", "cg/a", "cg/a/b", "cg/cpu,cpuacct", "cg/memory"};
    for (size_t i = 0; i < MR_COUNT(folders); i++)
        assert_int_equal(mkdir(test_path("%s", folders[i]), 0700), 0);
    put("v2", "0::/a/b\n");
    mr_cgroup_limits limits = mr_cgroup_limits_read(test_path("v2"), test_path("cg"));
    assert_true(limits.threads == INT64_MAX && limits.memory_bytes == INT64_MAX);

    put("cg/a/b/cpu.max", "max 100000\n");
    put("cg/a/cpu.max", "250000 100000\n");
    put("cg/a/b/memory.max", "4096\n");
    put("cg/a/memory.max", "max\n");
    limits = mr_cgroup_limits_read(test_path("v2"), test_path("cg"));
    assert_int_equal(limits.threads, 3);
    assert_int_equal(limits.memory_bytes, 4096);

    put("v1", "4:cpu,cpuacct:/docker/1\n3:memory:/docker/1\nrubbish\n");
    put("cg/cpu,cpuacct/cpu.cfs_quota_us", "50000\n");
    put("cg/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
    put("cg/memory/memory.limit_in_bytes", "8192\n");
    limits = mr_cgroup_limits_read(test_path("v1"), test_path("cg"));
    assert_int_equal(limits.threads, 1);
    assert_int_equal(limits.memory_bytes, 8192);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_item_is_done_once_by_a_worker_of_its_own),
        cmocka_unit_test(test_sleeping_workers_are_woken_but_not_for_small_jobs),
        cmocka_unit_test(test_live_buffers_never_overlap_and_little_is_wasted),
        cmocka_unit_test(test_a_hundred_thousand_buffers_are_packed_however_long_they_live),
        cmocka_unit_test(test_sizes_that_overflow_are_refused),
        cmocka_unit_test(test_the_tightest_cgroup_limits_hold),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
