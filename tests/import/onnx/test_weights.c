/* Every way in which an ONNX file can hold a weight, inside it or beside it. */
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "tests/support/proto_text.h"

#define ONLY_WEIGHT(fields) MODEL(WEIGHT("w", fields) OUTPUT("w"))
#define CONSTANT(attribute) MODEL(NODE("Constant", " 2:'w'" attribute) OUTPUT("w"))

static const float one_two[] = {1, 2};

static void put_file(const char *name, const void *bytes, size_t size)
{
    assert_ok(mr_file_write(test_path("%s", name), bytes, size, &test_error));
}

static void make_folder(const char *name)
{
    assert_ok(mr_folder_make(test_path("%s", name), &test_error));
}

static void test_typed_lists_become_the_canonical_bytes(void **state)
{
    (void)state;
    static const struct {
        const char *model;
        const char *bytes;
        size_t size;
    } cases[] = {
        {ONLY_WEIGHT("1:2 2:10 5:15360 5:-16384"), "\0\x3c\0\xc0", 4}, /* float16 1 and -2 */
        {ONLY_WEIGHT("1:1 2:16 5{<807f>}"), "\x80\x3f", 2},            /* bfloat16 1 */
        {ONLY_WEIGHT("1:2 2:3 5:-1 5:5"), "\xff\5", 2},
        {ONLY_WEIGHT("1:2 2:9 5:0 5:256"), "\0\1", 2},
        {ONLY_WEIGHT("1:3 2:22 5:225 5:7"), "\xe1\7", 2}, /* int4, a byte at a time */
        {ONLY_WEIGHT("2:7 7:-2"), "\xfe\xff\xff\xff\xff\xff\xff\xff", 8},
        {ONLY_WEIGHT("2:12 11:4294967295"), "\xff\xff\xff\xff", 4},
        {ONLY_WEIGHT("2:11 10{<000000000000f03f>}"), "\0\0\0\0\0\0\xf0\x3f", 8},
        {ONLY_WEIGHT("1:2 2:1 4:f1 4{<00000040>}"), "\0\0\x80\x3f\0\0\0\x40", 8},
        {ONLY_WEIGHT("2:14 4:f1 4:f2"), "\0\0\x80\x3f\0\0\0\x40", 8}, /* one complex number */
        {ONLY_WEIGHT("1{<02>} 2:8 6:'hi' 6:''"), "\2\0\0\0hi\0\0\0\0", 10},
        {ONLY_WEIGHT("1:0 1:3 2:1"), "", 0},
    };
    for (size_t i = 0; i < MR_COUNT(cases); i++) {
        assert_ok(read_model_text(cases[i].model));
        assert_weight("w", cases[i].bytes, cases[i].size);
    }
}

static void test_unaligned_raw_data_is_aligned_in_memory(void **state)
{
    (void)state;
    for (int padding = 0; padding < 4; padding++) {
        const char *format = "2:'%*s'" ONLY_WEIGHT(TWO_FLOATS);
        mr_text text = {0};
        mr_text_format(&text, format, padding, "");
        assert_ok(read_model_text(text.bytes));
        assert_int_equal((uintptr_t)read_tensor("w")->value.data % sizeof(float), 0);
        assert_weight("w", one_two, sizeof one_two);
        mr_text_free(&text);
    }
}

static void test_data_must_have_exactly_the_size_of_its_shape(void **state)
{
    (void)state;
    assert_fails(read_model_text(ONLY_WEIGHT("1:2 2:1 9{<00000000 000000>}")), MR_INVALID,
                 "tensor 'w': it has 7 bytes of data, but float32[2] needs 8");
    assert_fails(read_model_text(ONLY_WEIGHT("1:1 2:1 9{<00000000 00>}")), MR_INVALID, "5 bytes");
    assert_fails(read_model_text(ONLY_WEIGHT("1:1 2:7 7:1 7:2")), MR_INVALID, "2 values");
    assert_fails(read_model_text(ONLY_WEIGHT("1:1000000000000 2:1")), MR_INVALID, "0 values");
    assert_fails(read_model_text(ONLY_WEIGHT("1:2 2:8 6:'one'")), MR_INVALID, "1 strings");
    assert_fails(read_model_text(ONLY_WEIGHT("1:4294967296 1:4294967296 2:1")), MR_LIMIT,
                 "too large");
    assert_fails(read_model_text(ONLY_WEIGHT("2:200")), MR_UNSUPPORTED, "element type 200");
}

static void test_large_weights_stay_in_the_file_wherever_they_are(void **state)
{
    (void)state;
    static const char *const models[] = {
        ONLY_WEIGHT("1:500 2:1 9:'%2000s'"),
        ONLY_WEIGHT("1:500 2:1 4:'%2000s'"),
        CONSTANT(ATTR("value", 4, "5{1:500 2:1 9:'%2000s'}")),
        MODEL(NODE("Op", OUT("y") BODY("body", WEIGHT("w", "1:500 2:1 9:'%2000s'"))) OUTPUT("y")),
    };
    char data[2000];
    memset(data, ' ', sizeof data);
    data[sizeof data - 1] = 'z';
    for (size_t i = 0; i < MR_COUNT(models); i++) {
        mr_text text = {0};
        mr_text_format(&text, models[i], "z");
        assert_ok(read_model_text(text.bytes));
        assert_null(read_tensor("w")->weight.memory);
        assert_weight("w", data, sizeof data);
        mr_text_free(&text);
    }
}

static void test_a_constant_node_gives_its_result_a_weight_in_every_form(void **state)
{
    (void)state;
    static const struct {
        const char *model;
        const char *type;
        const char *bytes;
        size_t size;
    } cases[] = {
        {CONSTANT(ATTR("value", 4, "5{" TWO_FLOATS "}")), "float32[2]", "\0\0\x80\x3f\0\0\0\x40",
         8},
        {CONSTANT(ATTR("value_float", 1, "2:f2")), "float32[]", "\0\0\0\x40", 4},
        {CONSTANT(ATTR("value_floats", 6, "7:f2")), "float32[1]", "\0\0\0\x40", 4},
        {CONSTANT(ATTR("value_int", 2, "3:3")), "int64[]", "\3\0\0\0\0\0\0\0", 8},
        {CONSTANT(ATTR("value_ints", 7, "")), "int64[0]", "", 0},
        {CONSTANT(ATTR("value_string", 3, "4:'z'")), "string[]", "\1\0\0\0z", 5},
        {CONSTANT(ATTR("value_strings", 8, "9:'' 9:'z'")), "string[2]", "\0\0\0\0\1\0\0\0z", 9},
    };
    for (size_t i = 0; i < MR_COUNT(cases); i++) {
        assert_ok(read_model_text(cases[i].model));
        assert_int_equal(read_tensor("w")->producer->attr_count, 1);
        assert_string_equal(mr_array_label(&read_tensor("w")->value).text, cases[i].type);
        assert_weight("w", cases[i].bytes, cases[i].size);
    }
    assert_fails(read_model_text(CONSTANT("")), MR_INVALID, "needs one value");
}

static void test_sparse_tensors_become_dense(void **state)
{
    (void)state;
    assert_ok(read_model_file("tests/data/import/sparse.onnx"));
    assert_weight("w", (float[]){0, 5, 0, 0, 0, 7}, 6 * sizeof(float));
    assert_weight("k", (float[]){0, 0, 5, 7, 0, 0}, 6 * sizeof(float));

#define SPARSE(index, size) \
    MODEL("15{1{8:'w' 1:1 2:1 4:f1} 2{1:1 2:7 7:" #index "} 3:" #size "}" OUTPUT("w"))
    assert_fails(read_model_text(SPARSE(4, 4)), MR_INVALID, "index 4 is out of range");
    assert_fails(read_model_text(SPARSE(0, 1000000000)), MR_LIMIT, "when made dense");
}

static void test_external_data_is_found_beside_the_model_for_each_tensor(void **state)
{
    (void)state;
    make_folder("m é/sub");
    put_file("m é/sub/a b.bin", (float[]){9, 1, 2, 9}, 16);
    put_file("m é/whole", one_two, sizeof one_two);
    assert_ok(read_model_file(proto_file(
        "m é/it's.ONNX",
        MODEL(WEIGHT("a", "1:2 2:1" EXTERNAL("./sub//a b.bin") ENTRY("offset", "4")
                              ENTRY("length", "8")) WEIGHT("b", "2:1" EXTERNAL("sub/a b.bin"))
                  NODE("Constant", OUT("c") ATTR("value", 4, "5{1:2 2:1" EXTERNAL("whole") "}"))
                      OUTPUT("a")))));
    assert_weight("a", one_two, sizeof one_two);
    assert_weight("b", (float[]){9}, sizeof(float));
    assert_weight("c", one_two, sizeof one_two);
    assert_int_equal(read_source.count, 3);
    assert_non_null(mr_source_find(&read_source, "sub/a b.bin"));
}

static void test_external_ranges_are_checked(void **state)
{
    (void)state;
#define IN_FILE(entries) ONLY_WEIGHT("1:2 2:1" EXTERNAL("w.bin") " " entries)
    put_file("w.bin", one_two, sizeof one_two);
    assert_fails(read_model_text(IN_FILE(ENTRY("offset", "1"))), MR_INVALID,
                 "'w.bin' is truncated");
    assert_fails(read_model_text(IN_FILE(ENTRY("length", "4"))), MR_INVALID, "4 bytes of data");
    assert_fails(read_model_text(IN_FILE(ENTRY("offset", "-4"))), MR_INVALID, "not a size");
    assert_fails(read_model_text(IN_FILE(ENTRY("offset", "99999999999999999999"))), MR_INVALID,
                 "not a size");
    assert_fails(read_model_text(ONLY_WEIGHT("2:1" EXTERNAL("gone.bin"))), MR_NOT_FOUND,
                 "gone.bin");
    assert_fails(read_model_text(ONLY_WEIGHT("2:1 14:1")), MR_INVALID, "not the name of a file");
}

static mr_status read_with_location(const char *location)
{
    mr_text text = {0};
    mr_text_format(&text, ONLY_WEIGHT("1:2 2:1" EXTERNAL("%s")), location);
    const char *path = proto_file("in/model.onnx", text.bytes);
    mr_text_free(&text);
    return read_model_file(path);
}

static void test_external_data_cannot_leave_the_folder(void **state)
{
    (void)state;
    make_folder("in/sub");
    make_folder("inner");
    put_file("inner/w.bin", one_two, sizeof one_two);
    assert_int_equal(symlink("../inner/w.bin", test_path("in/link")), 0);
    assert_int_equal(symlink("../inner", test_path("in/folder")), 0);
    assert_int_equal(mkfifo(test_path("in/pipe"), 0600), 0);
    const char *escapes[] = {"../inner/w.bin", "sub/../../inner/w.bin", test_path("inner/w.bin"),
                             "link", "folder/w.bin"};
    for (size_t i = 0; i < MR_COUNT(escapes); i++)
        assert_fails(read_with_location(escapes[i]), MR_INVALID, "outside the model's folder");
    assert_fails(read_with_location("pipe"), MR_INVALID, "not a regular file");
}

static void test_a_cache_made_of_links_is_read(void **state)
{
    (void)state;
    make_folder("blobs");
    make_folder("snapshot");
    put_file("blobs/22", one_two, sizeof one_two);
    proto_file("blobs/11", ONLY_WEIGHT("1:2 2:1" EXTERNAL("model.data")));
    assert_int_equal(symlink("../blobs/11", test_path("snapshot/model.onnx")), 0);
    assert_int_equal(symlink("../blobs/22", test_path("snapshot/model.data")), 0);
    assert_ok(read_model_file(test_path("snapshot/model.onnx")));
    assert_weight("w", one_two, sizeof one_two);
}

static void test_external_data_that_is_an_lfs_pointer_is_called_so(void **state)
{
    (void)state;
    const char pointer[] = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 8\n";
    put_file("lfs.bin", pointer, sizeof pointer - 1);
    assert_fails(read_model_text(ONLY_WEIGHT("1:2 2:1" EXTERNAL("lfs.bin"))), MR_INVALID,
                 "'lfs.bin' is a Git LFS pointer");
    assert_contains(test_error.message, "git lfs pull");
}

static void test_there_may_be_more_data_files_than_descriptors(void **state)
{
    (void)state;
    mr_text text = {0};
    put_file("f", one_two, sizeof one_two);
    mr_text_add(&text, "1:8" OPSET("", 18) "7{" OUTPUT("w0"));
    for (int i = 0; i < 100; i++) {
        assert_int_equal(link(test_path("f"), test_path("f%d", i)), 0);
        mr_text_format(&text, WEIGHT("w%d", "1:2 2:1" EXTERNAL("f%d")), i, i);
    }
    mr_text_add(&text, "}");
    struct rlimit usual;
    getrlimit(RLIMIT_NOFILE, &usual);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){64, usual.rlim_max}), 0);
    const mr_status status = read_model_text(text.bytes);
    setrlimit(RLIMIT_NOFILE, &usual);
    assert_ok(status);
    assert_weight("w99", one_two, sizeof one_two);
    mr_text_free(&text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_typed_lists_become_the_canonical_bytes),
        cmocka_unit_test(test_unaligned_raw_data_is_aligned_in_memory),
        cmocka_unit_test(test_data_must_have_exactly_the_size_of_its_shape),
        cmocka_unit_test(test_large_weights_stay_in_the_file_wherever_they_are),
        cmocka_unit_test(test_a_constant_node_gives_its_result_a_weight_in_every_form),
        cmocka_unit_test(test_sparse_tensors_become_dense),
        cmocka_unit_test(test_external_data_is_found_beside_the_model_for_each_tensor),
        cmocka_unit_test(test_external_ranges_are_checked),
        cmocka_unit_test(test_external_data_cannot_leave_the_folder),
        cmocka_unit_test(test_a_cache_made_of_links_is_read),
        cmocka_unit_test(test_external_data_that_is_an_lfs_pointer_is_called_so),
        cmocka_unit_test(test_there_may_be_more_data_files_than_descriptors),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
