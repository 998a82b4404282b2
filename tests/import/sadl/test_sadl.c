/* SADL files: the samples in tests/data/sadl, whose outputs come from ONNX Runtime and from SADL
 * itself, and files built here from the format's description, with results worked out by hand. */
#include "tests/support/support.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "engine/graph/convert.h"
#include "engine/infer/infer.h"
#include "engine/op/eval.h"
#include "engine/runtime/session.h"
#include "import/model.h"
#include "verify/arrays/compare.h"
#include "verify/arrays/inputs.h"
#include "verify/rewrite/export.h"
#include "verify/rewrite/fix.h"

#define DATA "tests/data/sadl/"

/* Writes a file from words: "7" is an int32, "7b" a byte, "7h" an int16, "7f" a float and "'x" a
 * name with its length. */
static const char *sadl_file(int format, const char *words)
{
    mr_text bytes = {0};
    mr_text_format(&bytes, "SADL000%d", format);
    while (*(words += strspn(words, " "))) {
        const int32_t length = (int32_t)strcspn(words, " ") - 1;
        const int32_t whole = *words == '\'' ? length : (int32_t)strtol(words, NULL, 10);
        const float real = strtof(words, NULL);
        const char suffix = *words == '\'' ? '\0' : words[length];
        mr_text_append(&bytes, suffix == 'f' ? (const void *)&real : &whole,
                       suffix == 'b'   ? 1
                       : suffix == 'h' ? 2
                                       : 4);
        mr_text_append(&bytes, words + 1, *words == '\'' ? (size_t)length : 0);
        words += length + 1;
    }
    assert_ok(mr_file_write(test_path("made.sadl"), bytes.bytes, bytes.size, &test_error));
    mr_text_free(&bytes);
    return test_path("made.sadl");
}

static mr_loaded_model *open_file(const char *path, const char *target)
{
    mr_loaded_model *loaded = NULL;
    assert_ok(mr_loaded_open_file(&loaded, NULL, path, &(mr_load_options){.target = target},
                                  &test_error));
    assert_ok(mr_loaded_analyse(loaded, false, &test_error));
    return loaded;
}

static void run(mr_tensor_map *outputs, const mr_graph *graph, const mr_tensor_map *inputs)
{
    mr_session *session = NULL;
    assert_ok(mr_session_new(&session, graph, &(mr_session_options){.threads = 1}, &test_error));
    assert_ok(mr_session_run(outputs, session, inputs, &test_error));
    mr_session_free(session);
}

/* Float samples are stored NCHW. */
static void read_sample(mr_tensor_map *out, const char *path, const char *name)
{
    mr_tensor_map stored = {0};
    mr_graph *graph = test_graph("input x: float32; y = Transpose(x, perm=[0,2,3,1]); return y");
    assert_ok(mr_arrays_read(&stored, path, graph, MR_INPUTS, NULL, &test_error));
    const mr_array *array = &stored.items[0].array;
    mr_array result;
    if (array->dtype == MR_F32 && array->shape.rank == 4)
        assert_ok(mr_node_eval(&result, graph->nodes[0], &array, NULL, &test_error));
    else
        assert_ok(mr_array_clone(&result, array, &test_error));
    assert_ok(mr_tensor_map_add(out, name, &result, &test_error));
    mr_tensor_map_free(&stored);
    mr_graph_free(graph);
}

static void assert_matches_sample(const char *path, const char *name)
{
    mr_loaded_model *loaded = open_file(path, NULL);
    const mr_block *main = loaded->graph->main;
    mr_arena *arena = &loaded->arena;
    mr_tensor_map inputs = {0};
    mr_tensor_map expected = {0};
    mr_tensor_map actual = {0};
    read_sample(&inputs, mr_arena_format(arena, DATA "%s.input0.npy", name), main->inputs[0]->name);
    run(&actual, loaded->graph, &inputs);
    for (int k = 0; k < main->output_count; k++) {
        read_sample(&expected, mr_arena_format(arena, DATA "%s.output%d.npy", name, k), "y");
        const mr_array *want = &expected.items[k].array;
        const mr_bounds bounds = mr_bounds_for(want->dtype, &(mr_tolerance){0});
        assert_int_equal(mr_compare(&actual.items[k].array, want, bounds).verdict, MR_MATCHES);
    }
    mr_tensor_map_free(&inputs);
    mr_tensor_map_free(&expected);
    mr_tensor_map_free(&actual);
    mr_loaded_close(loaded);
}

/* Repairs a file, and checks that the result is clean and of the same format. */
static const char *repaired(const char *path, const char *target, size_t copies)
{
    const char *fixed = test_path("fixed.sadl");
    mr_loaded_model *loaded = open_file(path, target);
    mr_rewrite fix;
    assert_ok(mr_fix_graph(&fix, loaded->graph, loaded->target, NULL, &test_error));
    assert_int_equal(fix.copy_count, copies);
    assert_ok(mr_graph_export(fixed, fix.graph, loaded->target, &loaded->source, &test_error));
    mr_loaded_model *again = open_file(fixed, target);
    assert_int_equal(again->hazard_count, 0);
    assert_int_equal(again->graph->nodes[0]->opset, loaded->graph->nodes[0]->opset);
    mr_loaded_close(again);
    mr_rewrite_free(&fix);
    mr_loaded_close(loaded);
    return fixed;
}

static void test_samples_have_the_verdicts_and_outputs_of_the_real_runtimes(void **state)
{
    (void)state;
    static const struct {
        const char *name;
        size_t hazards[2];
    } rows[] = {{"prelu_bug", {1, 0}},     {"prelu_identity", {1, 0}}, {"prelu_slice", {0, 0}},
                {"output_reused", {1, 1}}, {"mixed_ops", {0, 0}},      {"mixed_ops_int16", {0, 0}}};
    const char *const targets[] = {"sadl-v9", NULL};
    for (size_t i = 0; i < MR_COUNT(rows); i++) {
        char path[80];
        snprintf(path, sizeof path, DATA "%s.sadl", rows[i].name);
        assert_matches_sample(path, rows[i].name);
        for (int t = 0; t < 2; t++) {
            mr_loaded_model *loaded = open_file(path, targets[t]);
            assert_int_equal(loaded->hazard_count, rows[i].hazards[t]);
            mr_loaded_close(loaded);
            assert_matches_sample(repaired(path, targets[t], rows[i].hazards[t]), rows[i].name);
        }
    }
}

static void assert_computes(const char *path, const char *input, const char *output)
{
    mr_loaded_model *loaded = open_file(path, "none");
    mr_tensor_map inputs = {0};
    mr_tensor_map outputs = {0};
    mr_array x = test_array(input);
    mr_array want = test_array(output);
    assert_ok(mr_tensor_map_add(&inputs, "x", &x, &test_error));
    run(&outputs, loaded->graph, &inputs);
    if (!mr_array_identical(&outputs.items[0].array, &want))
        fail_msg("expected %s, but got %s starting with %g", output,
                 mr_array_label(&outputs.items[0].array).text,
                 mr_get_double(outputs.items[0].array.data, want.dtype, 0));
    mr_array_free(&want);
    mr_tensor_map_free(&inputs);
    mr_tensor_map_free(&outputs);
    mr_loaded_close(loaded);
}

static void test_each_layer_that_no_sample_has(void **state)
{
    (void)state;
    /* Layer 0 is x and layer 1 the row's Const, of int32 as the converter stores shapes. */
    static const char *const rows[][3] = {
        {"1 1 0 0 1", "13 'y 2 0 1", "[1,2,2,1] = [1,1,3,4]"},
        {"1 1 0 0 1", "27 'y 2 0 1", "[1,2,2,1] = [1,-2,1,1]"},
        {"1 1 0 0 1", "25 'y 2 0 1 1", "[1,2,2,1] = [0,0,1,1]"},
        {"1 1 0 0 0", "26 'y 3 1 1 0", "[1,2,2,1] = [1,-2,3,4]"},
        {"1 2 0 0 -1 1", "7 'y 2 0 1", "[4,1] = [1,-2,3,4]"},
        {"1 1 0 0 0", "16 'y 1 0 2", "[1,2,2] = [1,-2,3,4]"},
        {"1 1 0 0 0", "17 'y 1 0", "[4] = [1,2,2,1]"},
        {"1 4 0 0 -1 2 1 -1", "15 'y 2 0 1", "[1,2,2,1] = [1,3,-2,4]"},
        {"1 4 0 0 1 2 2 2", "18 'y 2 0 1", "[1,2,2,2] = [1,1,-2,-2,3,3,4,4]"},
        {"1 4 0 0 1 1 2 1", "30 'y 2 0 1", "[1,2,4,1] = [1,-2,1,-2,3,4,3,4]"},
        {"1 1 0 0 0", "20 'y 1 0 1 2147483647 0 -1 0 1", "[1,1,1,1] = [3]"},
        {"1 1 0 0 9", "31 'y 2 0 1 0 1 0 0 0", "[1,3,2,1] = [9,9,1,-2,3,4]"},
        {"1 1 0 0 0", "31 'y 1 0 2 0 0 0 1", "[1,2,3,1] = [1,-2,-2,3,4,4]"},
        {"1 1 0 0 0", "28 'y 1 0 4 1 2 2 1 4 1 2 2 1 4 0 0 0 0", "[1,1,1,1] = [1.5]"},
        {"1 1 0 0 0", "29 'y 1 0 1 2 1b", "[1,2,1,1] = [-0.5,3.5]"},
        {"1 4 0 0 1 1 2 4", "24 'y 2 0 1 1 1 1 0", "[1,2,4,1] = [1,1,-2,-2,3,3,4,4]"},
        {"4 1 1 2 1 0 0 1 -1", "23 'y 2 0 1 1 0 0", "[1,1,1,1] = [-2]"},
        {"4 2 2 1 4 0 0 0 1 1 0 0 1 0 0 0 0 1 0 0 0 0 0", "22 'y 3 0 0 1",
         "[1,2,2,1] = [4,3,-2,1]"},
    };
    for (size_t i = 0; i < MR_COUNT(rows); i++) {
        char words[300];
        char output[80];
        snprintf(words, sizeof words, "1 3 1 0 1 2  0 2 'x 0 4 1 2 2 1 0  1 1 'c 0 %s  2 %s",
                 rows[i][0], rows[i][1]);
        snprintf(output, sizeof output, "float32%s", rows[i][2]);
        assert_computes(sadl_file(4, words), "float32[1,2,2,1] = [1,-2,3,4]", output);
    }
}

static void test_int16_layers_align_round_down_and_saturate(void **state)
{
    (void)state;
    /* x has quantizer 2, and the Const 3 has quantizer 1. */
    static const char *const rows[][2] = {
        {"10 'y 2 0 1", "[0,5,16003,-15997]"},    {"4 'y 2 0 1", "[0,5,16003,-15997]"},
        {"12 'y 2 0 1 0", "[-8,7,32767,-32767]"}, {"12 'y 2 0 1 1", "[-4,3,24000,-24000]"},
        {"21 'y 2 0 1", "[-8,5,32000,-32767]"},   {"13 'y 2 0 1", "[6,6,32000,6]"},
        {"25 'y 2 0 1 0", "[1,1,0,1]"},
    };
    for (size_t i = 0; i < MR_COUNT(rows); i++) {
        char words[300];
        char output[80];
        snprintf(words, sizeof words, "2 3 1 0 1 2  0 2 'x 0 1 4 2  1 1 'c 0 1 1 2 1 3h  2 %s",
                 rows[i][0]);
        snprintf(output, sizeof output, "int16[1,4] = %s", rows[i][1]);
        assert_computes(sadl_file(4, words), "int16[1,4] = [-5,5,32000,-32000]", output);
    }
}

static void test_format_5_matrices_are_unpacked(void **state)
{
    (void)state;
#define MATMUL(matrix) \
    "1 2h 1h 3 1 0 1 2 0b  0 2 'x 0 1 3 0  1 1 'w 0 2 3 2 " matrix " 2 6 'y 2 0 1 0"
    const char *x = "float32[1,3] = [1,10,100]";
    assert_computes(sadl_file(5, MATMUL("0b 1b 1 1f 2f 3f 4f 5f 6f")), x,
                    "float32[1,2] = [321,654]");
    /* Column 0 has blocks at rows 0 and 1, of which the first counts; column 1 has one at row 1. */
    assert_computes(sadl_file(5, MATMUL("1b 6 2h 1b 1 4h 2h 0h 1h 1h 1f 2f 3f 4f 5f 6f")), x,
                    "float32[1,2] = [421,650]");
}

static void test_old_formats_are_read_and_repaired_in_their_own_layout(void **state)
{
    (void)state;
    const char *x = "float32[1,1,1,2] = [-1,2]";
#define BRANCHES(groups)                                                               \
    "1 5 1 0 1 4  0 2 'x 0 4 1 1 1 2 0  1 8 'r 1 0  2 1 'w 0 4 1 1 2 2 1 1f 0f 0f 3f " \
    "3 9 'c 2 0 2 2 1 1 4 0 0 0 0 " groups " 0  4 10 'y 2 1 3"
    assert_computes(repaired(sadl_file(2, BRANCHES("")), "sadl-v9", 1), x,
                    "float32[1,1,1,2] = [-1,8]");
    assert_computes(repaired(sadl_file(3, BRANCHES("1")), "sadl-v9", 1), x,
                    "float32[1,1,1,2] = [-1,8]");
    assert_computes(sadl_file(3, "1 2 1 0 1 1  0 2 'x 0 4 1 1 1 2 0  1 20 'y 1 0 1 2"), x,
                    "float32[1,1,1,1] = [2]");
}

static void test_a_matrix_is_repaired_without_a_slice(void **state)
{
    (void)state;
    const char *fixed =
        repaired(sadl_file(4, "1 5 1 0 1 4  0 2 'x 0 1 2 0  1 8 'r 1 0 "
                              "2 1 'w 0 2 2 2 1 1f 0f 0f 3f  3 6 'm 2 0 2 0  4 10 'y 2 1 3"),
                 "sadl-v9", 1);
    assert_computes(fixed, "float32[1,2] = [-1,2]", "float32[1,2] = [-1,8]");
    mr_loaded_model *loaded = open_file(fixed, NULL);
    for (int i = 0; i < loaded->graph->node_count; i++)
        assert_string_not_equal(loaded->graph->nodes[i]->op, "Slice");
    mr_loaded_close(loaded);
}

static void test_bad_files_are_refused_by_cause(void **state)
{
    (void)state;
    static const struct {
        int format;
        mr_status status;
        const char *words;
        const char *message;
    } rows[] = {
        {1, MR_UNSUPPORTED, "1 1", "only SADL formats 2 to 5"},
        {4, MR_INVALID, "1 9000", "number of layers is 9000"},
        {4, MR_INVALID, "1 1 0 1 0  0 65536 'a 0", "layer 1 of 1: its kind is 65536"},
        {4, MR_INVALID, "1 1 0 1 0  0 8 'a 1 0", "no earlier layer has the id 0"},
        {4, MR_INVALID, "1 2 0 1 0  0 2 'x 0 1 2 0  0 8 'a 1 0", "has the id 0 too"},
        {4, MR_INVALID, "1 1 0 1 0  0 1 'c 0 2 -1 2 1", "negative or enormous"},
        {4, MR_INVALID, "1 1 0 1 0  0 1 'c 0 2 99999 99999 1 1f", "truncated"},
        {5, MR_LIMIT, "1 0h 1 0 1 0 0b  0 1 'c 0 2 2000000000 9 1b 1 1h 0b 1", "far larger"},
        {5, MR_INVALID, "1 0h 1 0 1 0 0b  0 1 'c 0 2 2 1 1b 1 1h 0b 1 1h 2h 1f", "do not fit"},
    };
    for (size_t i = 0; i < MR_COUNT(rows); i++) {
        mr_graph *graph = NULL;
        mr_source source;
        assert_fails(mr_model_read(&graph, &source, sadl_file(rows[i].format, rows[i].words), NULL,
                                   &test_error),
                     rows[i].status, rows[i].message);
    }
}

static void test_unspecified_integer_layers_are_checked_but_not_run(void **state)
{
    (void)state;
    mr_loaded_model *loaded =
        open_file(sadl_file(4, "2 2 1 0 1 1  0 2 'x 0 4 1 2 2 1 3  1 29 'y 1 0 1 2 1b"), NULL);
    mr_text lacks = {0};
    mr_graph_unsupported(&lacks, loaded->graph);
    assert_string_equal(lacks.bytes, "ReduceMean: type int16\n");
    mr_text_free(&lacks);
    mr_loaded_close(loaded);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_samples_have_the_verdicts_and_outputs_of_the_real_runtimes),
        cmocka_unit_test(test_each_layer_that_no_sample_has),
        cmocka_unit_test(test_int16_layers_align_round_down_and_saturate),
        cmocka_unit_test(test_format_5_matrices_are_unpacked),
        cmocka_unit_test(test_old_formats_are_read_and_repaired_in_their_own_layout),
        cmocka_unit_test(test_a_matrix_is_repaired_without_a_slice),
        cmocka_unit_test(test_bad_files_are_refused_by_cause),
        cmocka_unit_test(test_unspecified_integer_layers_are_checked_but_not_run),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
