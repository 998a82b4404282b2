/* Sound archives with one entry changed: each must be refused with its cause. */
#include <stdlib.h>
#include <string.h>

#include "import/common/zip.h"
#include "import/model.h"
#include "tests/support/support.h"

#define TEN_DEEP "[[[[[[[[[["

static const struct damage {
    const char *entry;
    const char *from;
    const char *to;
    const char *message;
} damages[] = {
    {"byteorder", "little", "big", "byteorder is not 'little'"},
    {"weights_config.json", "\"use_pickle\": false", "\"use_pickle\": true", "unpickles nothing"},
    {"weights_config.json", "\"weight_0\"", "\"weight_99\"", "has no data/weights/weight_99"},
    {"weights_config.json", "\"storage_offset\": {\"as_int\": 0",
     "\"storage_offset\": {\"as_int\": 9999", "beyond the end of data/weights/"},
    {"weights_config.json", "\"strides\": [{\"as_int\": ", "\"strides\": [{\"as_int\": -",
     "out of range"},
    {"model.json", "{", TEN_DEEP TEN_DEEP TEN_DEEP TEN_DEEP TEN_DEEP TEN_DEEP TEN_DEEP,
     "nests more than 64 deep"},
    {"model.json", "{", "", "is not JSON"},
    {"model.json", "\"major\": 8", "\"major\": 9", "schema 9"},
    {"model.json", "\"layout\": 7", "\"layout\": 1", "not strided"},
    {"model.json", "\"dtype\": 7", "\"dtype\": 99", "number 99"},
    {"model.json", "{\"name\": \"conv2d\"}", "{\"name\": \"input\"}", "'input' is defined twice"},
    {"model.json", "{\"as_int\": -1}", "{\"as_name\": \"later\"}", "'later' is used before"},
    {"model.json", "{\"as_ints\": [2, 2]}", "{\"as_graph\": {}}", "a graph of its own"},
};

static void copy_entry(mr_zip_writer *writer, const mr_zip *zip, const mr_zip_entry *entry,
                       const struct damage *damage)
{
    mr_error err;
    mr_stream *stream = NULL;
    const size_t size = (size_t)entry->size_bytes;
    char *bytes = calloc(size + 1, 1);
    assert_non_null(bytes);
    assert_int_equal(mr_zip_open_entry(&stream, zip, entry, &err), MR_OK);
    assert_int_equal(mr_stream_read(bytes, stream, 0, size, &err), MR_OK);
    mr_text head = {0};
    const char *rest = bytes;
    const char *found = strstr(entry->name, damage->entry) ? strstr(bytes, damage->from) : NULL;
    if (found) {
        mr_text_format(&head, "%.*s%s", (int)(found - bytes), bytes, damage->to);
        rest = found + strlen(damage->from);
    }
    assert_int_equal(
        mr_zip_add(writer, entry->name, &head, rest, size - (size_t)(rest - bytes), &err), MR_OK);
    mr_text_free(&head);
    mr_stream_close(stream);
    free(bytes);
}

static void write_damaged(const char *path, const struct damage *damage)
{
    mr_error err;
    mr_stream *stream = NULL;
    mr_zip zip;
    mr_zip_writer writer = {0};
    assert_int_equal(mr_stream_open_file(&stream, "tests/data/pt2/dynamic_batch/model.pt2", &err),
                     MR_OK);
    assert_int_equal(mr_zip_open(&zip, stream, &err), MR_OK);
    assert_int_equal(mr_output_open(&writer.output, path, &err), MR_OK);
    mr_output *output = writer.output;
    for (size_t i = 0; i < zip.count; i++)
        copy_entry(&writer, &zip, &zip.entries[i], damage);
    assert_int_equal(mr_output_close(output, mr_zip_finish(&writer, MR_OK, &err), &err), MR_OK);
    mr_zip_close(&zip);
    mr_stream_close(stream);
}

static void each_damage_is_refused_with_its_cause(void **state)
{
    (void)state;
    const char *path = test_path("damaged.pt2");
    for (size_t i = 0; i < MR_COUNT(damages); i++) {
        mr_error err = {0};
        mr_graph *graph = NULL;
        mr_source source;
        write_damaged(path, &damages[i]);
        assert_int_not_equal(mr_model_read(&graph, &source, path, NULL, &err), MR_OK);
        if (!strstr(err.message, damages[i].message))
            fail_msg("no '%s' in: %s", damages[i].message, err.message);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_damage_is_refused_with_its_cause)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
