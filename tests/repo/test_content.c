/* Content and sources: faithful, shared between versions, and never passed on when damaged. */
#include <string.h>
#include <sys/stat.h>

#include "repo/content.h"
#include "repo/upkeep.h"
#include "tests/support/store.h"

enum {
    MIB = 1 << 20,
    FILE_BYTES = 6 * MIB
};

static uint8_t file_bytes[FILE_BYTES];
static uint8_t read_back[FILE_BYTES];

typedef struct range {
    int file; /* 0 is the main file, and 1 external data with the same bytes */
    int64_t offset;
    int64_t size;
} range;

static const range three_weights[] = {
    {0, 100, 2 * MIB + 5}, {0, 3 * (int64_t)MIB, MIB / 2}, {0, 4 * (int64_t)MIB, MIB}, {0}};

static int fill_file(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (size_t i = 0; i < FILE_BYTES; i++) {
        seed = seed * 6364136223846793005U + 1442695040888963407U;
        file_bytes[i] = (uint8_t)(seed >> 56);
    }
    return 0;
}

/* Imports the first `size` of file_bytes, with weights named w0, w1 and so on. */
static mr_version import(mr_store *store, const char *model, size_t size, const range *ranges)
{
    mr_source source = {0};
    mr_graph *graph = NULL;
    assert_ok(mr_graph_new(&graph, "onnx", &test_error));
    /* Where there is external data, the first weight is in it. */
    for (int i = 0; i <= ranges[0].file; i++) {
        mr_stream *stream = NULL;
        assert_ok(mr_stream_open_memory(&stream, "file", file_bytes, size, &test_error));
        assert_ok(mr_source_add(&source, i ? "data/w.bin" : "", stream, &test_error));
    }
    for (int i = 0; ranges[i].size; i++) {
        const mr_weight weight = {.size_bytes = ranges[i].size,
                                  .stream =
                                      mr_source_find(&source, ranges[i].file ? "data/w.bin" : ""),
                                  .offset = ranges[i].offset};
        const char name[] = {'w', (char)('0' + i), '\0'};
        assert_ok(mr_graph_set_weight(graph, mr_graph_add_tensor(graph, graph->main, name), MR_U8,
                                      &(mr_shape){1, {weight.size_bytes}}, &weight, &test_error));
    }
    assert_ok(mr_graph_finish(graph, &test_error));
    mr_version version;
    assert_ok(store_try_add(&version, store, model, graph, &source, NULL));
    mr_graph_free(graph);
    mr_source_close(&source);
    return version;
}

static mr_status read_weight(mr_store *store, mr_version version, int id)
{
    mr_graph *graph = NULL;
    assert_ok(mr_version_load(&graph, store, version.id, &test_error));
    const mr_weight *weight = &graph->tensors[id]->weight;
    const mr_status status =
        mr_weight_read(read_back, weight, 0, (size_t)weight->size_bytes, &test_error);
    mr_graph_free(graph);
    return status;
}

static void assert_source_is_faithful(mr_store *store, mr_version version, size_t size)
{
    mr_source source;
    assert_ok(mr_version_source(&source, store, version.id, &test_error));
    assert_true(source.count > 0);
    for (size_t i = 0; i < source.count; i++) {
        mr_stream *stream = source.files[i].stream;
        assert_string_equal(source.files[i].path, i ? "data/w.bin" : "");
        assert_int_equal(stream->size_bytes, size);
        for (size_t at = 0, step = 1; at < size; at += step, step = step * 3 + 1) {
            step = step < size - at ? step : size - at;
            assert_ok(mr_stream_read(read_back + at, stream, (int64_t)at, step, &test_error));
        }
        assert_true(memcmp(read_back, file_bytes, size) == 0);
    }
    mr_source_close(&source);
}

static int64_t size_of(const char *path)
{
    struct stat facts;
    assert_int_equal(stat(path, &facts), 0);
    return facts.st_size;
}

static void test_content_is_named_by_its_sha256(void **state)
{
    (void)state;
    mr_store *store = store_open(store_path());
    int64_t ids[3];
    for (int i = 0; i < 3; i++)
        assert_ok(mr_content_put(
            &ids[i], store, &(mr_weight){.size_bytes = i ? 3 : 0, .memory = "abc"}, &test_error));
    assert_int_equal(ids[1], ids[2]);
    /* From FIPS 180. */
    assert_rows(store, "SELECT lower(hex(digest)) FROM content ORDER BY size",
                "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855 "
                "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
    mr_stream *stream = NULL;
    assert_fails(mr_content_open(&stream, store, 99, &test_error), MR_DAMAGED, "missing");
    mr_store_close(store);
}

static void test_files_come_back_with_shared_overlapping_and_unaligned_ranges(void **state)
{
    (void)state;
    static const range ranges[] = {
        {1, 7, MIB + 3}, {1, 7, MIB + 3},    {1, 7, 5000},
        {1, 9000, 2000}, {1, MIB, MIB + 11}, {1, FILE_BYTES - 4097, 4097},
        {0, 0, 3001},    {0, 3001, 10},      {0}};
    mr_store *store = store_open(store_path());
    const mr_version version = import(store, "m", FILE_BYTES, ranges);
    assert_source_is_faithful(store, version, FILE_BYTES);
    for (int i = 0; ranges[i].size; i++) {
        assert_ok(read_weight(store, version, i));
        assert_true(memcmp(read_back, file_bytes + ranges[i].offset, (size_t)ranges[i].size) == 0);
    }
    assert_int_equal(import(store, "m", FILE_BYTES, ranges).number, 1);
    assert_string_equal(store_damage(store), "");
    mr_store_close(store);
}

static void test_a_changed_tensor_costs_about_its_size_until_gc(void **state)
{
    (void)state;
    const char *path = store_path();
    mr_store *store = store_open(path);
    import(store, "m", FILE_BYTES, three_weights);
    const int64_t one = size_of(path);
    file_bytes[three_weights[1].offset]++;
    const mr_version second = import(store, "m", FILE_BYTES, three_weights);
    assert_in_range(size_of(path) - one, MIB / 2 - MIB / 16, MIB / 2 + MIB / 8);

    mr_version removed;
    bool was_last = false;
    int64_t before = 0;
    int64_t after = 0;
    assert_ok(mr_version_remove(&removed, &was_last, store, "m:1", &test_error));
    assert_ok(mr_store_collect(&before, &after, store, &test_error));
    assert_int_equal(after, size_of(path));
    assert_in_range(after, one - MIB / 8, one + MIB / 8);
    assert_source_is_faithful(store, second, FILE_BYTES);
    mr_store_close(store);
}

static void test_an_insertion_outside_the_weights_costs_only_its_neighbourhood(void **state)
{
    (void)state;
    const char *path = store_path();
    mr_store *store = store_open(path);
    import(store, "m", FILE_BYTES - 1, (range[]){{ 0 }});
    const int64_t one = size_of(path);
    memmove(file_bytes + 1001, file_bytes + 1000, FILE_BYTES - 1001);
    assert_source_is_faithful(store, import(store, "m", FILE_BYTES, (range[]){{0}}), FILE_BYTES);
    assert_in_range(size_of(path) - one, 0, MIB / 4);
    mr_store_close(store);
}

static void test_damage_is_refused_named_and_mended(void **state)
{
    (void)state;
#define OF_W0 " WHERE content_id = (SELECT min(content_id) FROM tensor WHERE name = 'w0')"
    static const char *const damage[] = {
        "UPDATE chunk SET bytes = zeroblob(length(bytes))" OF_W0 " AND ordinal = 2",
        "UPDATE chunk SET bytes = substr(bytes, 2)" OF_W0 " AND ordinal = 0",
        "DELETE FROM chunk" OF_W0 " AND ordinal = 1",
        "UPDATE chunk SET ordinal = -1 - ordinal" OF_W0 " AND ordinal < 2;"
        "UPDATE chunk SET ordinal = ordinal + 2 WHERE ordinal < 0",
    };
    const char *path = store_path();
    mr_store *store = store_open(path);
    const mr_version version = import(store, "m", FILE_BYTES, three_weights);
    import(store, "twin", FILE_BYTES, three_weights);
    store_add(store, "other", "const k: float32[900]; return k", NULL);
    for (size_t i = 0; i < MR_COUNT(damage); i++) {
        store_tamper(path, damage[i]);
        assert_fails(read_weight(store, version, 0), MR_DAMAGED, "'w0'");
        assert_ok(read_weight(store, version, 1));
        assert_string_equal(store_damage(store),
                            "m:1 weight 'w0' is damaged\ntwin:1 weight 'w0' is damaged\n");
        assert_int_equal(import(store, "m", FILE_BYTES, three_weights).number, 1);
        assert_string_equal(store_damage(store), "");
    }

    mr_source source;
    store_tamper(path, "DELETE FROM piece WHERE ordinal = 2");
    assert_fails(mr_version_source(&source, store, version.id, &test_error), MR_DAMAGED, "m:1");
    assert_contains(store_damage(store), "twin:1 the list of the imported files is damaged");
    import(store, "m", FILE_BYTES, three_weights);
    assert_source_is_faithful(store, version, FILE_BYTES);
    mr_store_close(store);
}

static mr_status read_changing(void *out, mr_stream *stream, int64_t offset, size_t size,
                               mr_error *err)
{
    static int reads;
    (void)stream;
    (void)offset;
    (void)err;
    memset(out, ++reads, size);
    return MR_OK;
}

static void test_a_file_that_changes_while_it_is_stored_is_refused(void **state)
{
    (void)state;
    mr_store *store = store_open(store_path());
    mr_stream stream = {.name = "busy.onnx", .size_bytes = MIB + 1, .read = read_changing};
    int64_t id = 0;
    assert_fails(mr_content_put(&id, store, &(mr_weight){.size_bytes = MIB + 1, .stream = &stream},
                                &test_error),
                 MR_IO, "busy.onnx changed");
    assert_rows(store, "SELECT count(*) FROM content", "0");
    mr_store_close(store);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_content_is_named_by_its_sha256),
        cmocka_unit_test(test_files_come_back_with_shared_overlapping_and_unaligned_ranges),
        cmocka_unit_test(test_a_changed_tensor_costs_about_its_size_until_gc),
        cmocka_unit_test(test_an_insertion_outside_the_weights_costs_only_its_neighbourhood),
        cmocka_unit_test(test_damage_is_refused_named_and_mended),
        cmocka_unit_test(test_a_file_that_changes_while_it_is_stored_is_refused),
    };
    return cmocka_run_group_tests(tests, fill_file, NULL);
}
