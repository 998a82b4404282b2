/* Holds descriptors to the claims that running their kernels can check. */
#include <stdio.h>
#include <string.h>

#include "engine/graph/convert.h"
#include "engine/graph/tensor_map.h"
#include "engine/infer/infer.h"
#include "engine/op/eval.h"
#include "tests/support/support.h"

enum {
    SLOTS = 5
};

#define FLOAT ", result_type=\"float32\""
#define SELF "x, operands=[\"self\"]" FLOAT
#define WITH(name, tensor) "x, " tensor ", operands=[\"self\", \"" name "\"]" FLOAT

/* x and w are 2x3 and hold distinct numbers, v is a row and s a scalar. */
static const struct example {
    const char *domain;
    const char *names; /* with a space on both sides of each */
    const char *arguments;
} examples[] = {
    {"", " Shape Size EyeLike Transpose Identity Trilu Dropout ", "x"},
    {"", " RandomNormalLike RandomUniformLike ", "x"},
    {"", " CastLike ", "x, w"},
    {"", " Concat ", "x, axis=0"},
    {"", " Slice ", "x, [0], [9], [1]"},
    {"", " Slice ", "x, [2], [-9], [1], [-1]"},
    {"", " Split ", "x, axis=1, num_outputs=1"},
    {"", " ScatterND ", "x, [1], v"},
    {"", " QuantizeLinear Clip PRelu ", "x, s"},
    {"", " BatchNormalization ", "x, v, v, v, v"},
    {"com.microsoft", " BiasGelu FastGelu ", "x, v"},
    {MR_DOMAIN, " Copy ", "v, x"},
    {"tflite", " SHAPE ", "x, output_type=\"int32\""},
    {"tflite", " ZEROS_LIKE RANK ", "x"},
    {"tflite", " TRANSPOSE ", "x, [1, 0]"},
    {"tflite", " SLICE ", "x, [0, 1], [2, 2]"},
    {"tflite", " STRIDED_SLICE ", "x, [0, 0], [2, 3], [1, 2]"},
    {"tflite", " SPLIT ", "1, x"},
    {"tflite", " SPLIT_V ", "x, [3], 1"},
    {"tflite", " UNPACK ", "image"},
    {"tflite", " CONCATENATION ", "x, axis=0"},
    {"sadl", " Shape Identity ", "x"},
    {"sadl", " Transpose ", "image, [0, 2, 1, 3]"},
    {"sadl", " Slice ", "image, bounds=[0, 2, 0, 3, 0, 1]"},
    {"aten", " sym_size.int _assert_tensor_metadata zero zero_ zeros_like ones_like ", SELF},
    {"aten", " clone lift_fresh_copy alias_copy detach_copy write_through sym_numel empty_like ",
     SELF},
    {"aten", " t t_ numpy_T transpose.int transpose_ select.int unbind.int diagonal ", SELF},
    {"aten", " t_copy transpose_copy.int select_copy.int unbind_copy.int diagonal_copy ", SELF},
    {"aten", " new_empty new_zeros new_ones new_full ", SELF ", size=[4]"},
    {"aten", " full_like ", SELF ", fill_value=\"2\""},
    {"aten", " fill.Scalar fill_.Scalar ", SELF ", value=\"2\""},
    {"aten", " fill.Tensor fill_.Tensor ", WITH("value", "s")},
    {"aten", " copy copy_ ", WITH("src", "w")},
    {"aten", " view_as reshape_as expand_as type_as to.other ", WITH("other", "w")},
    {"aten", " tril triu ", SELF},
    {"aten", " select_scatter ", WITH("src", "v") ", index=1"},
    {"aten", " slice.Tensor slice_copy.Tensor ", SELF ", dim=1, step=2"},
    {"aten", " narrow narrow_copy ", SELF ", dim=1, start=1, length=2"},
    {"aten", " split.Tensor split_copy.Tensor ", SELF ", split_size=2"},
    {"aten", " chunk ", SELF ", chunks=1"},
    {"aten", " split_with_sizes split_with_sizes_copy ", SELF ", split_sizes=[2]"},
    {"aten", " permute permute_copy ", SELF ", dims=[1, 0]"},
};

static bool is_for(const struct example *example, const mr_op *op)
{
    char word[64];
    snprintf(word, sizeof word, " %s ", op->name);
    return strcmp(example->domain, op->domain ? op->domain : "") == 0 &&
           strstr(example->names, word);
}

static double at(const mr_array *array, int64_t index)
{
    return mr_get_double(array->data, array->dtype, index);
}

static bool are_equal(const mr_array *a, const mr_array *b)
{
    return a->dtype == b->dtype && mr_shape_same(&a->shape, &b->shape) &&
           memcmp(a->data, b->data, (size_t)mr_array_bytes(a)) == 0;
}

/* The result with `operand` in one slot, or with the node's own operands if that is NULL. */
static mr_array result_with(const mr_node *node, int slot, const mr_array *operand)
{
    const mr_array *in[SLOTS];
    for (int i = 0; i < node->input_count; i++)
        in[i] = operand && i == slot ? operand : &node->inputs[i]->value;
    mr_array result;
    mr_tensor_map variables = {0};
    assert_ok(mr_node_eval(&result, node, in, &(mr_runtime){.variables = &variables}, &test_error));
    mr_tensor_map_free(&variables);
    return result;
}

static void check_unread(const mr_node *node, int slot, const mr_array *y)
{
    mr_array blank = node->inputs[slot]->value;
    blank.data = NULL;
    mr_array other = result_with(node, slot, &blank);
    assert_true(are_equal(y, &other));
    mr_array_free(&other);
}

static void check_injective(const mr_node *node, const mr_array *y)
{
    for (int64_t i = 0; i < mr_shape_count(&y->shape); i++)
        for (int64_t k = 0; k < i; k++)
            if (at(y, i) == at(y, k))
                fail_msg("%s repeats an element", node->op);
}

/* Changing one element of operand 0 changes no other position of the result. */
static void check_in_place(const mr_node *node, const mr_array *y)
{
    assert_true(mr_shape_same(&y->shape, &node->inputs[0]->value.shape));
    for (int64_t changed = 0; changed < mr_shape_count(&y->shape); changed++) {
        mr_array x;
        assert_ok(mr_array_clone(&x, &node->inputs[0]->value, &test_error));
        mr_set_double(x.data, x.dtype, changed, 50);
        mr_array other = result_with(node, 0, &x);
        for (int64_t i = 0; i < mr_shape_count(&y->shape); i++)
            if (i != changed && at(y, i) != at(&other, i))
                fail_msg("%s reads other positions of operand 0", node->op);
        mr_array_free(&other);
        mr_array_free(&x);
    }
}

static void check_example(const struct example *example, const mr_op *op)
{
    mr_graph *graph = test_graph(
        "const x: float32[2,3] = [1,2,3,4,5,6]; const w: float32[2,3] = [7,8,9,10,11,12];"
        "const image: float32[1,2,3,1] = [1,2,3,4,5,6]; const v: float32[3] = [7,8,9];"
        "const s: float32[] = [2]; y = Op(%s); return y",
        example->arguments);
    mr_node *node = graph->nodes[0];
    node->op = op->name;
    node->domain = example->domain;
    node->opset = MR_NEWEST_OPSET;
    assert_ok(mr_graph_infer(graph, &test_error));
    mr_array y = result_with(node, 0, NULL);
    for (int slot = 0; slot < node->input_count; slot++)
        if (!mr_node_reads_data(node, slot))
            check_unread(node, slot, &y);
    if (op->flags & MR_OP_INJECTIVE)
        check_injective(node, &y);
    if (op->flags & MR_OP_IN_PLACE)
        check_in_place(node, &y);
    if (mr_node_only_copies(graph, node))
        assert_true(are_equal(&y, &node->inputs[0]->value));
    mr_array_free(&y);
    mr_graph_free(graph);
}

static void test_kernels_do_what_their_descriptors_claim(void **state)
{
    (void)state;
    const mr_op *op = NULL;
    for (size_t i = 0; (op = mr_op_at(i)); i++) {
        bool tried = false;
        if (!op->run || op != mr_op_named(op->domain, op->name))
            continue;
        for (size_t k = 0; k < MR_COUNT(examples); k++) {
            if (is_for(&examples[k], op)) {
                check_example(&examples[k], op);
                tried = true;
            }
        }
        if (!tried && (op->shape_only || op->only_copies || (op->flags & MR_OP_INJECTIVE)))
            fail_msg("%s makes a claim that no example here tries", op->name);
    }
}

static void test_no_operator_is_described_twice(void **state)
{
    (void)state;
    const mr_op *op = NULL;
    for (size_t i = 0; (op = mr_op_at(i)); i++) {
        const mr_node node = {
            .op = op->name, .domain = op->domain ? op->domain : "", .opset = op->since};
        if (mr_op_find(&node) != op)
            fail_msg("%s has two descriptors for opset %d", op->name, op->since);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_kernels_do_what_their_descriptors_claim),
        cmocka_unit_test(test_no_operator_is_described_twice),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
