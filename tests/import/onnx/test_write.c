/* Writing changed graphs: what is kept, what follows the graph, and where external data goes. */
#include <dirent.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "engine/infer/infer.h"
#include "tests/support/proto_text.h"

#define WITH_DATA(location) \
    MODEL(WEIGHT("w", "1:2 2:1" EXTERNAL(location)) UNARY("Neg", "w", "y") OUTPUT("y"))

static const float one_two[] = {1, 2};
static const float three_four[] = {3, 4};

static const char *write_graph(const char *name)
{
    const char *path = test_path("%s", name);
    assert_ok(mr_model_write(path, read_graph, &read_source, &test_error));
    return path;
}

static bool file_has(const char *path, const char *fields)
{
    mr_text wanted = {0};
    proto_from_text(&wanted, fields);
    const mr_text *bytes = file_bytes(path);
    const bool found = memmem(bytes->bytes, bytes->size, wanted.bytes, wanted.size);
    mr_text_free(&wanted);
    return found;
}

/* Reads a model in FOLDER whose one weight is in FOLDER/LOCATION. */
static void read_with_data(const char *folder, const char *location, const float *values)
{
    mr_text text = {0};
    char name[64];
    assert_ok(mr_folder_make(test_path("%s/sub", folder), &test_error));
    assert_ok(mr_file_write(test_path("%s/%s", folder, location), values, 8, &test_error));
    mr_text_format(&text, WITH_DATA("%s"), location);
    snprintf(name, sizeof name, "%s/model.onnx", folder);
    assert_ok(read_model_file(proto_file(name, text.bytes)));
    mr_text_free(&text);
}

static int count_files(const char *folder)
{
    int count = 0;
    DIR *entries = opendir(test_path("%s", folder));
    while (readdir(entries))
        count++;
    closedir(entries);
    return count - 2;
}

/* Its fields are in the order in which we write them, so nothing at all may change. */
static void test_everything_that_the_graph_does_not_model_is_kept(void **state)
{
    (void)state;
    const char *model =
        "1:9 7{"
        "1{1:'x' 1:'' 1:'w' 2{<79ff>} 3:'n' 4:'Op' 5{1:'i' 3:-1 20:2 13:'attribute doc'}"
        "  5{1:'f' 7:f1 7:f2 20:6} 5{1:'s' 9{<00ff>} 9:'' 20:8} 5{1:'future' 20:99 40:1}"
        "  5{1:'t' 5{2:8 6:'text' 8:'inner' 12:'tensor doc'} 20:4} 5{1:'type' 14{4{1{1{1:7}}}} "
        "20:13}"
        "  5{1:'cases' 11{2:'a' 11{1:'p'} 12{1:'p'}} 11{2:'b' 10:'body doc'} 20:10}"
        "  7:'custom' 6:'node doc' 9{1:'key' 2:'value'} 90:1}"
        "2:'main' 5{1:2 2:1 8:'w' 9{<0000803f 00000040>} 12:'weight doc'}"
        "11{1:'x' 2{1{1:1 2{1{2:'N' 3:'DATA_BATCH'} 1{1:-1}}} 6:'IMAGE'} 3:'input doc'}"
        "12{1{<79ff>} 2{4{1{5{1:7 2{1{1:1}}}}}}} 10:'graph doc' 16{1:'k' 2:'v'} 91:'new'}"
        "2:'producer' 5:7 6:'model doc' 8{1:'custom' 2:3} 14{1:'author' 2:'someone'}"
        "25{1:'Unused' 10:'f'} 92{1:1}";
    assert_ok(read_model_text(model));
    const char *path = write_graph("same.onnx");
    assert_true(file_has(path, model));
    assert_int_equal(file_bytes(path)->size, read_source.files[0].stream->size_bytes);
}

static void test_nodes_may_be_added_and_tensors_renamed(void **state)
{
    (void)state;
    assert_ok(read_model_text(MODEL(INPUT("x") NODE(
        "Relu", IN("x") OUT("y") " 6:'doc'") "12{1:'y'" FLOATS(DIM(2)) "3:'the result'}")));
    mr_block *block = read_graph->main;
    mr_node *added = mr_graph_add_node(read_graph, block, "Gelu", 1, 1);
    added->domain = "com.example";
    added->opset = 2;
    added->inputs[0] = block->outputs[0];
    added->inputs[0]->name = "before";
    block->outputs[0] = added->outputs[0] = mr_graph_add_tensor(read_graph, block, "y");
    assert_ok(mr_graph_finish(read_graph, &test_error));

    const char *path = write_graph("changed.onnx");
    assert_true(file_has(path, "1{1:'x' 2:'before' 4:'Relu' 6:'doc'}"));
    assert_true(file_has(path, "12{1:'y'" FLOATS(DIM(2)) "3:'the result'}"));
    assert_true(file_has(path, OPSET("", 18) OPSET("com.example", 2)));
    assert_ok(read_model_file(path));
    assert_string_equal(read_ops(), "Relu Gelu");
}

static void test_a_changed_declaration_replaces_the_sources(void **state)
{
    (void)state;
    assert_ok(read_model_text(MODEL("11{1:'x'" FLOATS("1{2:'N'}") "3:'doc'}" OUTPUT("x"))));
    const mr_array type = {.dtype = MR_F32, .shape = {1, {mr_graph_symbol(read_graph, "M")}}};
    assert_true(mr_graph_declare(read_graph, read_graph->main->inputs[0], &type));
    assert_true(file_has(write_graph("bound.onnx"), "11{1:'x'" FLOATS("1{2:'M'}") "3:'doc'}"));
}

static void test_initializers_are_inputs_where_the_ir_version_says_so(void **state)
{
    (void)state;
#define WEIGHTS \
    WEIGHT("listed", TWO_FLOATS) WEIGHT("other", TWO_FLOATS) INPUT("listed") OUTPUT("listed")
    assert_ok(read_model_text(MODEL_IR(3, WEIGHTS)));
    assert_true(file_has(write_graph("three.onnx"), INPUT("listed") INPUT("other")));
    assert_ok(read_model_text(MODEL_IR(4, WEIGHTS)));
    assert_true(file_has(write_graph("four.onnx"), INPUT("listed")));
    assert_false(file_has(test_path("four.onnx"), INPUT("other")));
}

static void test_inputs_keep_their_order_among_initializers(void **state)
{
    (void)state;
#define MIXED INPUT("b") INPUT("x") INPUT("a") INPUT("z")
    assert_ok(read_model_text(MODEL_IR(3, WEIGHT("a", TWO_FLOATS) WEIGHT("b", TWO_FLOATS)
                                              MIXED UNARY("Neg", "x", "y") OUTPUT("y"))));
    assert_true(file_has(write_graph("mixed.onnx"), MIXED));
}

static void test_a_new_constant_adds_no_input_to_an_old_model(void **state)
{
    (void)state;
    assert_ok(
        read_model_text(MODEL_IR(3, INPUT("x") NODE("Add", IN("x") IN("x") OUT("y")) OUTPUT("y"))));
    const mr_array value = {.dtype = MR_F32, .shape = {1, {2}}, .data = (void *)one_two};
    assert_ok(mr_graph_add_constant(&read_graph->nodes[0]->inputs[1], read_graph, read_graph->main,
                                    "new", &value, &test_error));
    assert_ok(mr_graph_finish(read_graph, &test_error));
    const char *path = write_graph("old.onnx");
    assert_false(file_has(path, INPUT("new")));
    assert_ok(read_model_file(path));
    assert_string_equal(read_ops(), "Constant Add");
    assert_weight("new", one_two, sizeof one_two);
}

static void test_a_graph_without_a_source_becomes_a_whole_model(void **state)
{
    (void)state;
    mr_graph *graph = test_graph("opset 13; input x: float32[N,2]; y = Relu(x); return y");
    assert_ok(mr_graph_infer(graph, &test_error));
    const char *path = test_path("made.onnx");
    assert_ok(mr_model_write(path, graph, NULL, &test_error));
    mr_graph_free(graph);
    assert_true(file_has(path, "1:7 2:'modelrepo'"));
    assert_true(file_has(path, "12{1:'y'" FLOATS("1{2:'N'}" DIM(2)) "}"));
    assert_true(file_has(path, OPSET("", 13)));
}

static void test_constant_nodes_stay_nodes_and_inlined_calls_stay_inlined(void **state)
{
    (void)state;
    assert_ok(read_model_file("tests/data/import/sparse.onnx"));
    assert_ok(read_model_file(write_graph("dense.onnx")));
    assert_non_null(mr_node_attr(read_tensor("k")->producer, "value"));
    assert_weight("k", (float[]){0, 0, 5, 7, 0, 0}, 6 * sizeof(float));

    assert_ok(read_model_file("tests/data/import/functions.onnx"));
    assert_ok(read_model_file(write_graph("inlined.onnx")));
    assert_string_equal(read_ops(), "Neg LeakyRelu If Neg LeakyRelu Add Constant Mul");
    assert_false(read_graph->nodes[0]->added);
}

static void test_external_data_stays_external_and_spares_the_original(void **state)
{
    (void)state;
    read_with_data("a", "fixed.onnx.data", one_two);
    read_graph->tensors[0]->weight.memory = three_four;
    write_graph("a/fixed.onnx");
    assert_ok(read_model_file(write_graph("a/fixed.onnx")));
    assert_weight("w", three_four, 8);
    assert_non_null(mr_source_find(&read_source, "fixed.onnx.1.data"));
    assert_int_equal(count_files("a"), 5); /* writing again replaced its own data */

    assert_ok(read_model_file(test_path("a/model.onnx")));
    assert_weight("w", one_two, 8);
}

static void test_data_that_a_carried_function_names_is_written_too(void **state)
{
    (void)state;
    assert_ok(mr_file_write(test_path("k.bin"), one_two, 8, &test_error));
    assert_ok(mr_folder_make(test_path("carried"), &test_error));
    assert_ok(read_model_text(MODEL(INPUT("x") OUTPUT("x")) "25{1:'F' 7{4:'Constant'" ATTR(
        "value", 4, "5{1:2 2:1" EXTERNAL("k.bin") "}") "}}"));
    write_graph("carried/model.onnx");
    assert_memory_equal(file_bytes(test_path("carried/k.bin"))->bytes, one_two, 8);
}

static mr_status write_source(const char *name)
{
    return mr_model_write_source(test_path("%s", name), &read_source, &test_error);
}

static void test_a_source_is_written_with_its_data_and_may_replace_itself(void **state)
{
    (void)state;
    read_with_data("old", "sub/w.bin", three_four);
    read_with_data("new", "sub/w.bin", one_two);
    assert_ok(write_source("new/copy.onnx")); /* the same data is there already */
    assert_ok(write_source("old/model.onnx"));
    assert_ok(mr_folder_make(test_path("empty"), &test_error));
    assert_ok(write_source("empty/model.onnx"));
    assert_true(file_has(test_path("empty/model.onnx"), WITH_DATA("sub/w.bin")));
    assert_memory_equal(file_bytes(test_path("empty/sub/w.bin"))->bytes, one_two, 8);
    assert_memory_equal(file_bytes(test_path("old/sub/w.bin"))->bytes, one_two, 8);
}

static void test_a_source_never_replaces_what_is_not_its_own(void **state)
{
    (void)state;
    read_with_data("theirs", "w.bin", three_four);
    read_with_data("ours", "w.bin", one_two);
    assert_fails(write_source("theirs/copy.onnx"), MR_INVALID, "data that model.onnx needs");
    assert_fails(write_source("ours/w.bin"), MR_INVALID, "also the name asked for the model");
    assert_int_equal(unlink(test_path("theirs/model.onnx")), 0);
    assert_fails(write_source("theirs/copy.onnx"), MR_INVALID, "would replace another file");
    assert_int_equal(count_files("theirs"), 2);
    assert_memory_equal(file_bytes(test_path("theirs/w.bin"))->bytes, three_four, 8);
}

static void test_a_source_never_writes_outside_the_folder(void **state)
{
    (void)state;
    read_with_data("from", "sub/w.bin", one_two);
    assert_ok(mr_folder_make(test_path("box/to"), &test_error));
    assert_int_equal(symlink("..", test_path("box/to/sub")), 0);
    assert_fails(write_source("box/to/model.onnx"), MR_INVALID, "behind a link");
    read_source.files[1].path = "../w.bin";
    assert_fails(write_source("box/to/model.onnx"), MR_INVALID, "outside the model's folder");
    assert_int_equal(count_files("box"), 1);
    assert_int_equal(count_files("box/to"), 1);
}

static void test_a_failure_while_writing_leaves_nothing(void **state)
{
    (void)state;
    read_with_data("cut", "w.bin", one_two);
    read_graph->tensors[0]->weight.memory = NULL;
    assert_int_equal(truncate(test_path("cut/w.bin"), 4), 0);
    assert_ok(mr_folder_make(test_path("none"), &test_error));
    assert_fails(mr_model_write(test_path("none/m.onnx"), read_graph, &read_source, &test_error),
                 MR_IO, "changed");
    assert_fails(write_source("none/m.onnx"), MR_IO, "changed");
    assert_int_equal(count_files("none"), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_everything_that_the_graph_does_not_model_is_kept),
        cmocka_unit_test(test_nodes_may_be_added_and_tensors_renamed),
        cmocka_unit_test(test_a_changed_declaration_replaces_the_sources),
        cmocka_unit_test(test_initializers_are_inputs_where_the_ir_version_says_so),
        cmocka_unit_test(test_inputs_keep_their_order_among_initializers),
        cmocka_unit_test(test_a_new_constant_adds_no_input_to_an_old_model),
        cmocka_unit_test(test_a_graph_without_a_source_becomes_a_whole_model),
        cmocka_unit_test(test_constant_nodes_stay_nodes_and_inlined_calls_stay_inlined),
        cmocka_unit_test(test_external_data_stays_external_and_spares_the_original),
        cmocka_unit_test(test_data_that_a_carried_function_names_is_written_too),
        cmocka_unit_test(test_a_source_is_written_with_its_data_and_may_replace_itself),
        cmocka_unit_test(test_a_source_never_replaces_what_is_not_its_own),
        cmocka_unit_test(test_a_source_never_writes_outside_the_folder),
        cmocka_unit_test(test_a_failure_while_writing_leaves_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
