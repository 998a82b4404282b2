/* Tensor files. Those in tests/data/import were written by NumPy and the onnx package. */
#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "import/arrays.h"
#include "import/common/zip.h"
#include "import/test_folder.h"
#include "tests/support/proto_text.h"

#define DATA "tests/data/import/"
#define MATRIX "[2,3] = [0,1,2,3,4,5]"

static mr_tensor_map arrays;

/* Reads the inputs of a graph whose first is declared as a sequence or as optional if asked. */
static mr_status read_as(const char *path, const char *inputs, mr_array_kind kind, bool optional)
{
    mr_graph *graph = test_graph("%s; return x", inputs);
    mr_array type = *graph->main->inputs[0]->declared;
    type.kind = kind;
    type.optional = optional;
    graph->main->inputs[0]->declared = &type;
    mr_tensor_map_free(&arrays);
    mr_text_clear(&read_notices);
    const mr_status status =
        mr_arrays_read(&arrays, path, graph, MR_INPUTS, &read_observer, &test_error);
    mr_graph_free(graph);
    return status;
}

static mr_status read_x(const char *path)
{
    return read_as(path, "input x: float32", MR_DENSE, false);
}

static mr_status read_xy(const char *path)
{
    return read_as(path, "input x: float32; input y: float32", MR_DENSE, false);
}

static void assert_array(const mr_array *found, const char *text)
{
    mr_array expected = test_array(text);
    assert_non_null(found);
    assert_true(mr_array_identical(found, &expected));
    mr_array_free(&expected);
}

static const char *write_arrays(const char *name)
{
    const char *path = test_path("%s", name);
    assert_ok(mr_arrays_write(path, &arrays, MR_INPUTS, &test_error));
    return path;
}

static void add_array(const char *name, const char *text)
{
    mr_array array = test_array(text);
    assert_ok(mr_tensor_map_add(&arrays, name, &array, &test_error));
}

static void assert_same_file(const char *path, const char *expected)
{
    mr_text first = {0};
    const mr_text *bytes = file_bytes(path);
    mr_text_append(&first, bytes->bytes, bytes->size);
    bytes = file_bytes(expected);
    assert_int_equal(first.size, bytes->size);
    assert_memory_equal(first.bytes, bytes->bytes, first.size);
    mr_text_free(&first);
}

/* A copy of a file in which the first `from` has become `to`, less `cut` bytes at its end. */
static const char *altered(const char *path, const char *from, const char *to, size_t cut)
{
    const mr_text *bytes = file_bytes(path);
    char *at = memmem(bytes->bytes, bytes->size, from, strlen(from));
    for (size_t i = 0; to[i]; i++)
        at[i] = to[i];
    const char *copy = test_path("altered");
    assert_ok(mr_file_write(copy, bytes->bytes, bytes->size - cut, &test_error));
    return copy;
}

static void test_npy_is_read_and_written_as_numpy_does(void **state)
{
    (void)state;
    assert_ok(read_x(DATA "matrix.npy"));
    assert_array(mr_tensor_map_find(&arrays, "x"), "float32" MATRIX);
    assert_same_file(write_arrays("OUT.NPY"), DATA "matrix.npy");
}

static void test_fortran_order_and_big_endian_are_undone(void **state)
{
    (void)state;
    assert_ok(read_x(DATA "fortran_big_endian.npy"));
    const mr_array *cube = &arrays.items[0].array;
    assert_string_equal(mr_array_label(cube).text, "int16[2,3,4]");
    for (int i = 0; i < 24; i++)
        assert_int_equal(((int16_t *)cube->data)[i], i);
}

static void test_a_lone_unnamed_array_takes_the_graphs_name_and_keeps_its_type(void **state)
{
    (void)state;
    assert_ok(read_x(DATA "unnamed.npz"));
    assert_array(mr_tensor_map_find(&arrays, "x"), "float64" MATRIX);
    assert_fails(read_xy(DATA "matrix.npy"), MR_INVALID,
                 "one unnamed array, but the model has 2 inputs");
}

static void test_deflated_and_zip64_archives_are_read(void **state)
{
    (void)state;
    assert_ok(read_x(DATA "zip64.npz"));
    assert_array(mr_tensor_map_find(&arrays, "first"), "bool[] = [1]");
    assert_array(mr_tensor_map_find(&arrays, "x"), "float32" MATRIX);

    assert_ok(read_x(DATA "deflated.npz"));
    assert_array(mr_tensor_map_find(&arrays, "x"), "float32" MATRIX);
    assert_int_equal(((uint8_t *)mr_tensor_map_find(&arrays, "a/b é")->data)[19999],
                     19999 % 256 % 7);
}

static void test_a_deflated_entry_can_be_read_in_any_order(void **state)
{
    (void)state;
    mr_stream *file = NULL;
    mr_stream *entry = NULL;
    mr_zip zip;
    assert_ok(mr_stream_open_file(&file, DATA "deflated.npz", &test_error));
    assert_ok(mr_zip_open(&zip, file, &test_error));
    assert_ok(mr_zip_open_entry(&entry, &zip, &zip.entries[1], &test_error));
    const int places[] = {19999, 5, 17000, 17000, 6};
    for (size_t i = 0; i < MR_COUNT(places); i++) {
        uint8_t byte = 0;
        assert_ok(mr_stream_read(&byte, entry, 128 + places[i], 1, &test_error));
        assert_int_equal(byte, places[i] % 256 % 7);
    }
    mr_stream_close(entry);
    mr_zip_close(&zip);
    mr_stream_close(file);
}

static void test_types_that_numpy_lacks_are_read_as_it_saves_them(void **state)
{
    (void)state;
    assert_ok(read_x(DATA "bfloat16.npy"));
    assert_array(&arrays.items[0].array, "bfloat16" MATRIX);
    assert_ok(read_as(DATA "int4.npy", "input x: int4", MR_DENSE, false));
    assert_string_equal(mr_array_label(&arrays.items[0].array).text, "int4[3]");
    assert_memory_equal(arrays.items[0].array.data, "\xe1\7", 2);
    assert_fails(read_x(DATA "int4.npy"), MR_UNSUPPORTED, "'V1'");
}

static void test_every_type_survives_every_form(void **state)
{
    (void)state;
    const char *forms[] = {"all.npz", "all.npy", "all.PB", "all/"};
    for (mr_dtype dtype = MR_F32; dtype < MR_DTYPE_COUNT; dtype++) {
        if (dtype == MR_STRING)
            continue;
        mr_array array;
        char inputs[64];
        snprintf(inputs, sizeof inputs, "input x: %s", mr_dtype_name(dtype));
        assert_ok(mr_array_new(&array, dtype, &(mr_shape){2, {3, 4}}, &test_error));
        for (int64_t i = 0; i < mr_array_bytes(&array); i++)
            ((uint8_t *)array.data)[i] = dtype == MR_BOOL ? i & 1 : i * 83 + 7;
        mr_tensor_map_free(&arrays);
        assert_ok(mr_tensor_map_add_copy(&arrays, "x", &array, &test_error));
        for (size_t i = 0; i < MR_COUNT(forms); i++) {
            assert_ok(read_as(write_arrays(forms[i]), inputs, MR_DENSE, false));
            assert_true(mr_array_identical(mr_tensor_map_find(&arrays, "x"), &array));
        }
        mr_array_free(&array);
    }
}

static void test_bad_numpy_files_are_refused_with_the_cause(void **state)
{
    (void)state;
    const char *npy = DATA "matrix.npy";
    assert_fails(read_x(altered(npy, "<f4", "<f4", 1)), MR_INVALID, "altered: it is truncated");
    assert_fails(read_x(altered(npy, "<f4'", "|O' ", 0)), MR_UNSUPPORTED, "pickled");
    assert_fails(read_x(altered(npy, "(2, 3)", "(2,-3)", 0)), MR_INVALID, "header is damaged");
    assert_fails(read_x(altered(npy, "(2, 3)", "(99999999999,99999999999)}", 0)), MR_INVALID,
                 "does not take 24 bytes");
    assert_fails(read_x(altered(DATA "zip64.npz", "PK", "PK", 30)), MR_INVALID, "truncated");
    assert_fails(read_x(altered(DATA "zip64.npz", "\x80\x3f", "\x81", 0)), MR_INVALID, "checksum");
    assert_fails(read_x("tests/data/import/make_data.py"), MR_INVALID, "not a tensor file");
}

static void test_pb_holds_tensors_sequences_and_optionals(void **state)
{
    (void)state;
    assert_ok(read_x(DATA "tensor.pb"));
    assert_array(&arrays.items[0].array, "float16" MATRIX);

    const struct {
        const char *path;
        mr_array_kind declared;
        bool optional;
        mr_array_kind found;
    } cases[] = {
        {DATA "sequence.pb", MR_SEQUENCE, false, MR_SEQUENCE},
        {DATA "optional.pb", MR_DENSE, true, MR_DENSE},
        {DATA "optional_sequence.pb", MR_SEQUENCE, true, MR_SEQUENCE},
        {DATA "nothing.pb", MR_DENSE, true, MR_NOTHING},
    };
    for (size_t i = 0; i < MR_COUNT(cases); i++) {
        const char *path = cases[i].path;
        for (int round = 0; round < 2; round++, path = write_arrays("again.pb")) {
            assert_ok(read_as(path, "input x: float32", cases[i].declared, cases[i].optional));
            const mr_array *array = &arrays.items[0].array;
            assert_int_equal(array->kind, cases[i].found);
            assert_int_equal(array->optional, cases[i].optional);
            if (array->kind == MR_DENSE)
                assert_array(array, "float32" MATRIX);
            if (array->kind == MR_SEQUENCE)
                assert_array(&array->items[array->item_count - 1], "float32[3] = [0,1,2]");
        }
    }
    assert_fails(mr_arrays_write(test_path("no.npz"), &arrays, MR_INPUTS, &test_error),
                 MR_UNSUPPORTED, "folder of .pb");
    assert_false(mr_path_exists(test_path("no.npz")));
}

static void test_a_folder_goes_by_position_and_forgets_an_earlier_set(void **state)
{
    (void)state;
    mr_tensor_map_free(&arrays);
    add_array("y", "float32[1] = [1]");
    add_array("", "float32[0]");
    assert_fails(mr_arrays_write(test_path("two.npy"), &arrays, MR_INPUTS, &test_error), MR_INVALID,
                 "there are 2");
    const char *folder = write_arrays("deep/set/");
    assert_fails(read_x(folder), MR_INVALID, "no input number 1");
    assert_ok(read_xy(folder));
    assert_array(mr_tensor_map_find(&arrays, "x"), "float32[1] = [1]");
    assert_array(mr_tensor_map_find(&arrays, "y"), "float32[0]");
    assert_contains(mr_text_string(&read_notices), "labelled 'y'");

    assert_ok(read_x(DATA "matrix.npy"));
    assert_ok(read_xy(write_arrays("deep/set")));
    assert_int_equal(arrays.count, 1);
    assert_fails(read_x(test_path("deep")), MR_NOT_FOUND, "holds no input_0.pb");
}

static void test_a_test_folder_has_one_model_and_data_sets_in_order(void **state)
{
    (void)state;
    mr_arena arena = {0};
    mr_test_folder folder;
    const char *sets[] = {"test_data_set_10", "test_data_set_2", "test_data_set_old"};
    for (size_t i = 0; i < MR_COUNT(sets); i++)
        assert_ok(mr_folder_make(test_path("t/%s", sets[i]), &test_error));
    assert_fails(mr_test_folder_read(&folder, &arena, test_path("t"), &test_error), MR_NOT_FOUND,
                 "no .onnx");
    proto_file("t/Net.ONNX", "");
    assert_ok(mr_test_folder_read(&folder, &arena, test_path("t/"), &test_error));
    assert_string_equal(folder.model_path, test_path("t/Net.ONNX"));
    assert_int_equal(folder.data_set_count, 2);
    assert_string_equal(folder.data_sets[1], test_path("t/test_data_set_10"));

    proto_file("t/other.onnx", "");
    assert_fails(mr_test_folder_read(&folder, &arena, test_path("t"), &test_error), MR_INVALID,
                 "2 .onnx files");
    proto_file("t/model.onnx", "");
    assert_ok(mr_test_folder_read(&folder, &arena, test_path("t"), &test_error));
    assert_string_equal(folder.model_path, test_path("t/model.onnx"));
    mr_arena_free(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_npy_is_read_and_written_as_numpy_does),
        cmocka_unit_test(test_fortran_order_and_big_endian_are_undone),
        cmocka_unit_test(test_a_lone_unnamed_array_takes_the_graphs_name_and_keeps_its_type),
        cmocka_unit_test(test_deflated_and_zip64_archives_are_read),
        cmocka_unit_test(test_a_deflated_entry_can_be_read_in_any_order),
        cmocka_unit_test(test_types_that_numpy_lacks_are_read_as_it_saves_them),
        cmocka_unit_test(test_every_type_survives_every_form),
        cmocka_unit_test(test_bad_numpy_files_are_refused_with_the_cause),
        cmocka_unit_test(test_pb_holds_tensors_sequences_and_optionals),
        cmocka_unit_test(test_a_folder_goes_by_position_and_forgets_an_earlier_set),
        cmocka_unit_test(test_a_test_folder_has_one_model_and_data_sets_in_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
