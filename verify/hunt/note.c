#include "verify/hunt/note.h"

#include <inttypes.h>

#include "engine/graph/convert.h"

enum {
    MAX_SHOWN = 12 /* elements of a constant */
};

void mr_add_operators(mr_text *out, const mr_graph *graph, const char *between)
{
    const char *before = "";
    for (int i = 0; i < graph->node_count; i++) {
        if (mr_node_is_constant(graph->nodes[i]))
            continue;
        mr_text_format(out, "%s%s", before, graph->nodes[i]->op);
        before = between;
    }
}

static void add_ints(mr_text *out, const int64_t *values, size_t count, bool as_list)
{
    mr_text_add(out, as_list ? "[" : "");
    for (size_t i = 0; i < count; i++)
        mr_text_format(out, "%s%" PRId64, i ? "," : "", values[i]);
    mr_text_add(out, as_list ? "]" : "");
}

/* Parameters are shown by their values, and weights by name and shape. */
static void add_constant(mr_text *out, const mr_tensor *operand)
{
    const mr_array *value = &operand->value;
    const int64_t count = mr_shape_count(&value->shape);
    if (value->dtype == MR_I64 && value->shape.rank <= 1 && count <= MAX_SHOWN)
        add_ints(out, value->data, (size_t)count, value->shape.rank == 1);
    else if (value->shape.rank == 0)
        mr_text_format(out, "%g", mr_get_double(value->data, value->dtype, 0));
    else
        mr_text_format(out, "%s%s", operand->name, mr_shape_label(&value->shape).text);
}

static void add_attribute(mr_text *out, const mr_attr *attr)
{
    mr_text_format(out, ", %s=", attr->name);
    if (attr->ints)
        add_ints(out, attr->ints, attr->count, attr->type == MR_ATTR_INTS);
    else if (attr->floats)
        mr_text_format(out, "%g", (double)attr->floats[0]);
    else if (attr->strings)
        mr_text_add(out, attr->strings[0].bytes);
    else if (attr->array)
        mr_text_add(out, mr_array_label(attr->array).text);
}

static void add_node(mr_text *out, const mr_node *node)
{
    for (int slot = 0; slot < node->output_count; slot++)
        mr_text_format(out, "%s%s", slot ? ", " : "",
                       node->outputs[slot] ? node->outputs[slot]->name : "-");
    mr_text_format(out, " = %s(", node->op);
    for (int slot = 0; slot < node->input_count; slot++) {
        mr_text_add(out, slot ? ", " : "");
        const mr_tensor *operand = node->inputs[slot];
        if (operand && operand->role == MR_ROLE_CONSTANT && !operand->producer)
            add_constant(out, operand);
        else
            mr_text_add(out, operand ? operand->name : "-");
    }
    if (mr_node_is_constant(node) && node->outputs[0])
        add_constant(out, node->outputs[0]);
    for (int i = 0; node->input_count > 0 && i < node->attr_count; i++)
        add_attribute(out, &node->attrs[i]);
    mr_text_add(out, ")");
}

void mr_add_listing(mr_text *out, const mr_graph *graph, const char *between)
{
    const mr_block *main = graph->main;
    for (int i = 0; i < main->input_count; i++)
        mr_text_format(out, "input %s: %s%s", main->inputs[i]->name,
                       mr_array_label(&main->inputs[i]->value).text, between);
    for (int i = 0; i < main->node_count; i++) {
        add_node(out, main->nodes[i]);
        mr_text_add(out, between);
    }
    for (int i = 0; i < main->output_count; i++)
        mr_text_format(out, "%s%s", i ? ", " : "return ", main->outputs[i]->name);
}

static void add_cause(mr_text *out, const mr_bug *bug)
{
    const mr_graph *graph = bug->failure.trial->graph;
    const mr_cure *cure = &bug->failure.cure;
    if (bug->node_count > 1)
        mr_text_add(out, "No node gives wrong values when it is run by itself.\n");
    if (bug->node_count < graph->node_count)
        mr_text_add(out, "It does not fail so with initializers in place of the Constant nodes.\n");
    else if (cure->edit.kind == MR_EDIT_NONE)
        mr_text_add(out, "No copy, constant of its own, exchange of operands or default attribute "
                         "cures it.\n");
    if (cure->edit.kind == MR_EDIT_NONE)
        return;
    const mr_node *node = cure->edit.position >= 0 ? graph->nodes[cure->edit.position] : NULL;
    mr_text_format(out, "%s ", node ? mr_node_label(node) : "The graph");
    mr_cure_describe(out, cure, graph);
    mr_text_add(out, ".\n");
    if (bug->repairable)
        mr_text_add(out, "With ../target.json, modelrepo finds this in other models and works "
                         "around it.\n");
}

void mr_add_note(mr_text *out, const mr_bug *bug, const char *runtime)
{
    const mr_trial *trial = bug->failure.trial;
    mr_text_format(out, "Runtime: %s\nSymptom: %s\n\nThe graph, at opset %d:\n    ", runtime,
                   mr_symptom_name(trial->symptom.kind), trial->graph->nodes[0]->opset);
    mr_add_listing(out, trial->graph, "\n    ");
    mr_text_format(out, "\n\nWhat happens, in a fresh process:\n%s\n\n",
                   trial->symptom.what.message);
    add_cause(out, bug);
    mr_text_add(out, "\nTo reproduce it, run model.onnx on test_data_set_0/input_*.pb. The right "
                     "results are in output_*.pb.\n");
    if (bug->guises.size > 0)
        mr_text_format(out, "\nThese failed too, and may have the same cause:\n%s",
                       mr_text_string(&bug->guises));
}
