/* Files that are not models are called what they are, and those past a limit are refused cheaply.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/proto_text.h"

#define BYTES(literal) literal, sizeof(literal) - 1

static mr_status read_bytes(const void *bytes, size_t size)
{
    const char *path = test_path("bad.onnx");
    FILE *file = fopen(path, "wb");
    assert_int_equal(fwrite(bytes, 1, size, file), size);
    fclose(file);
    return read_model_file(path);
}

static void test_other_files_are_called_what_they_are(void **state)
{
    (void)state;
    static const struct {
        const char *bytes;
        size_t size;
        const char *words;
    } cases[] = {
        {BYTES(""), "it is empty"},
        {BYTES("version https://git-lfs.github.com/spec/v1\noid sha256:4d\nsize 1\n"),
         "git lfs pull"},
        {BYTES("\n\n<!DOCTYPE HTML>\n<title>404</title>"), "HTML page"},
        {BYTES("\xef\xbb\xbf<html lang=en>"), "HTML page"},
        {BYTES("{\"error\": \"Entry not found\"}"), "JSON"},
        {BYTES("Bad gateway\n"), "plain text"},
        {BYTES("\x08\x01\0\0\0\0\0\0{\"w\":{\"dtype\":\"F32\""), "safetensors"},
        {BYTES("GGUF\3\0\0\0"), "GGUF"},
        {BYTES("\x80\2\x8a\nl\xfc"), "pickle"},
        {BYTES("PK\3\4\0\0\10\10archive/data.pkl"), "PyTorch checkpoint"},
        {BYTES("\x89HDF\r\n\x1a\n\0"), "HDF5"},
        {BYTES("\x1f\x8b\10\0"), "gzip"},
        {BYTES("\x93NUMPY\1\0"), "NumPy"},
        {BYTES("\x08\x02\x10\x01\x4a\x00"), "without an ONNX graph"},
        {BYTES("\0\0\0\0"), "not a model in any format"},
    };
    for (size_t i = 0; i < MR_COUNT(cases); i++) {
        assert_fails(read_bytes(cases[i].bytes, cases[i].size), MR_INVALID, cases[i].words);
        assert_contains(test_error.message, "bad.onnx");
        assert_null(read_graph);
    }
}

static void test_a_producers_name_is_not_taken_for_another_formats_magic(void **state)
{
    (void)state;
    assert_ok(read_model_text("1:8 2:'ORTModule' 7{" INPUT("x") OUTPUT("x") "}" OPSET("", 18)));
    assert_ok(read_model_text("1:8 3:'ORTM' 7{" INPUT("x") OUTPUT("x") "}" OPSET("", 18)));
}

static void test_a_model_cut_anywhere_is_called_truncated(void **state)
{
    (void)state;
    const mr_text *whole = file_bytes("tests/data/import/sparse.onnx");
    for (size_t size = 1; size < whole->size; size++)
        assert_fails(read_bytes(whole->bytes, size), MR_INVALID, "truncated");
    assert_ok(read_bytes(whole->bytes, whole->size));
}

static void test_damage_inside_a_model_is_located(void **state)
{
    (void)state;
    assert_fails(read_model_text(MODEL("1{<0a 7f>}")), MR_INVALID,
                 "damaged: bad protobuf at byte 6");
    assert_fails(read_model_text(MODEL("1{4:1}")), MR_INVALID, "damaged");
    assert_fails(read_model_text(MODEL("<0b 0c>")), MR_INVALID, "damaged");
}

/* Reads the file in a child that has one second of processor time and 64 MB more to allocate. */
static void assert_refused_cheaply(const char *path, const char *words)
{
    const pid_t child = fork();
    if (child == 0) {
        const char *sanitizers = getenv("SANITIZE");
        if (!sanitizers || !*sanitizers) {
            setrlimit(RLIMIT_CPU, &(struct rlimit){1, 1});
            setrlimit(RLIMIT_DATA, &(struct rlimit){64 << 20, 64 << 20});
        }
        _exit(read_model_file(path) != MR_LIMIT || !strstr(test_error.message, words));
    }
    int status = -1;
    waitpid(child, &status, 0);
    assert_int_equal(status, 0);
}

/* A file of `start`, `open` so many times, `middle`, `close` as many times, and `end`. */
static const char *repeated(const char *start, const char *open, int count, const char *middle,
                            const char *close, const char *end)
{
    mr_text text = {0};
    mr_text_format(&text, "1:8" OPSET("", 18) "7{" OUTPUT("x") "%s", start);
    for (int i = 0; i < count; i++)
        mr_text_add(&text, open);
    mr_text_add(&text, middle);
    for (int i = 0; i < count; i++)
        mr_text_add(&text, close);
    mr_text_format(&text, "%s}", end);
    const char *path = proto_file("large.onnx", text.bytes);
    mr_text_free(&text);
    return path;
}

static const char *nested(int depth)
{
    return repeated(INPUT("x"), "1{4:'If' 5{1:'then_branch' 20:5 6{", depth, "", "}}}", "");
}

static void test_nesting_is_limited(void **state)
{
    (void)state;
    assert_ok(read_model_file(nested(32)));
    assert_refused_cheaply(nested(33), "32 levels of nesting");
    assert_refused_cheaply(nested(3000), "32 levels of nesting");
}

static void test_deeply_nested_types_are_harmless(void **state)
{
    (void)state;
    assert_ok(read_model_file(repeated("11{1:'x' 2{", "4{1{", 4000, "", "}}", "}}")));
    assert_int_equal(read_tensor("x")->declared->kind, MR_OPAQUE);
}

static void test_rank_is_limited(void **state)
{
    (void)state;
    const char *input = "11{1:'x' 2{1{1:1 2{";
    const char *weight = "5{8:'x' 2:1 4:f1";
    assert_ok(read_model_file(repeated(input, DIM(1), 16, "", "", "}}}}")));
    assert_ok(read_model_file(repeated(weight, " 1:1", 16, "", "", "}")));
    assert_refused_cheaply(repeated(input, DIM(1), 17, "", "", "}}}}"),
                           "rank is past the limit of 16");
    assert_refused_cheaply(repeated(weight, " 1:1", 17, "", "", "}"),
                           "rank is past the limit of 16");
}

static void test_the_number_of_nodes_is_limited(void **state)
{
    (void)state;
    /* The graph's length is the varint 10,000,002: two bytes for each empty node. */
    const char *path = proto_file("many.onnx", "1:8" OPSET("", 18) "<3a 82ade204>");
    FILE *file = fopen(path, "ab");
    for (int i = 0; i <= MR_MAX_NODES; i++)
        fwrite("\n", 1, 2, file);
    fclose(file);
    assert_refused_cheaply(path, "limit of 5000000 nodes");
}

static void test_the_number_of_attributes_is_limited(void **state)
{
    (void)state;
    mr_text attributes = {0};
    for (int i = 0; i < 50000; i++)
        mr_text_format(&attributes, ATTR("%d", 2, ""), i);
    const char *path = repeated("1{4:'Op'", "", 0, attributes.bytes, "", "}");
    mr_text_free(&attributes);
    assert_refused_cheaply(path, "limit of 256 attributes");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_other_files_are_called_what_they_are),
        cmocka_unit_test(test_a_producers_name_is_not_taken_for_another_formats_magic),
        cmocka_unit_test(test_a_model_cut_anywhere_is_called_truncated),
        cmocka_unit_test(test_damage_inside_a_model_is_located),
        cmocka_unit_test(test_nesting_is_limited),
        cmocka_unit_test(test_deeply_nested_types_are_harmless),
        cmocka_unit_test(test_rank_is_limited),
        cmocka_unit_test(test_the_number_of_nodes_is_limited),
        cmocka_unit_test(test_the_number_of_attributes_is_limited),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
