#include "tests/support/standin.h"

#include <stdio.h>
#include <string.h>

#include "engine/op/eval.h"

enum {
    MAX_SLOTS = 16
};

typedef struct slot {
    mr_array value;        /* its data may be another slot's */
    const mr_tensor *base; /* what it is a view of */
    const mr_tensor *root; /* the first of its chain of views */
    int readers;
    int last_reader;
    int data_readers; /* those that are not views */
    int last_data_reader;
    bool is_output;
} slot;

typedef struct standin {
    const char *flaws;
    const mr_graph *graph;
    slot *slots; /* by tensor id */
    mr_arena arena;
} standin;

static bool has_flaw(const standin *s, const char *key, const char *word)
{
    const char *list = strstr(s->flaws, key);
    for (list = list ? list + strlen(key) : ""; *list && *list != ' '; list += *list == ',') {
        const size_t length = strcspn(list, ", ");
        if (length == strlen(word) && strncmp(list, word, length) == 0)
            return true;
        list += length;
    }
    return false;
}

static bool has_effect(const standin *s, const char *key, const mr_node *node, int operand)
{
    char word[80];
    snprintf(word, sizeof word, operand ? "%s:%d" : "%s", node->op, operand);
    return has_flaw(s, key, word);
}

static void count_uses(standin *s)
{
    for (int id = 0; id < s->graph->tensor_count; id++)
        s->slots[id].root = s->graph->tensors[id];
    for (int i = 0; i < s->graph->node_count; i++) {
        const mr_node *node = s->graph->nodes[i];
        const bool is_view = has_effect(s, "view=", node, 0);
        for (int k = 0; k < node->input_count; k++) {
            if (!node->inputs[k])
                continue;
            slot *used = &s->slots[node->inputs[k]->id];
            used->readers++;
            used->last_reader = i;
            if (!is_view || k > 0) {
                used->data_readers++;
                used->last_data_reader = i;
            }
        }
        if (is_view) {
            s->slots[node->outputs[0]->id].base = node->inputs[0];
            s->slots[node->outputs[0]->id].root = s->slots[node->inputs[0]->id].root;
        }
    }
    for (int k = 0; k < s->graph->main->output_count; k++)
        s->slots[s->graph->main->outputs[k]->id].is_output = true;
}

static bool is_spared(const standin *s, const mr_tensor *tensor)
{
    return (s->slots[tensor->id].is_output && has_flaw(s, "spare=", "outputs")) ||
           (tensor->role == MR_ROLE_CONSTANT && has_flaw(s, "spare=", "constants")) ||
           (tensor->role == MR_ROLE_INPUT && has_flaw(s, "spare=", "inputs"));
}

static bool is_busy(const standin *s, int readers, int last_reader, const mr_node *writer)
{
    return (has_flaw(s, "guard=", "sole") && readers > 1) ||
           (has_flaw(s, "guard=", "last") && last_reader > writer->position);
}

static bool is_guarded(const standin *s, const mr_tensor *tensor, const mr_node *writer)
{
    return tensor && (is_spared(s, tensor) || is_busy(s, s->slots[tensor->id].readers,
                                                      s->slots[tensor->id].last_reader, writer));
}

static bool may_destroy(const standin *s, const mr_tensor *operand, const mr_node *writer)
{
    const slot *own = &s->slots[operand->id];
    if (!has_flaw(s, "see=", "all"))
        return !is_guarded(s, operand, writer) &&
               !(has_flaw(s, "see=", "hop") && is_guarded(s, own->base, writer)) &&
               !(has_flaw(s, "see=", "ends") && is_guarded(s, own->root, writer));
    int readers = 0;
    for (int id = 0; id < s->graph->tensor_count; id++) {
        const slot *alias = &s->slots[id];
        if (alias->root != own->root)
            continue;
        readers += alias->data_readers;
        if (is_spared(s, s->graph->tensors[id]) ||
            is_busy(s, readers, alias->last_data_reader, writer))
            return false;
    }
    return true;
}

static mr_status keep(standin *s, const mr_tensor *tensor, const mr_array *value, mr_error *err)
{
    mr_array *kept = &s->slots[tensor->id].value;
    *kept = (mr_array){.dtype = value->dtype, .shape = value->shape};
    kept->data = mr_arena_copy(&s->arena, value->data, (size_t)mr_array_bytes(value));
    return kept->data ? MR_OK : mr_no_memory(err);
}

static void share(standin *s, const mr_node *node)
{
    mr_array *result = &s->slots[node->outputs[0]->id].value;
    const size_t size = (size_t)mr_array_bytes(result);
    if (has_flaw(s, "wrong=", node->op) && result->dtype == MR_F32 && size > 0)
        *(float *)result->data += 1;
    if (has_effect(s, "view=", node, 0) && node->inputs[0]) {
        result->data = s->slots[node->inputs[0]->id].value.data;
        return;
    }
    for (int k = 0; k < node->input_count; k++) {
        const bool takes = has_effect(s, "take=", node, k);
        if (!node->inputs[k] || !(takes || has_effect(s, "overwrite=", node, k)) ||
            !may_destroy(s, node->inputs[k], node))
            continue;
        const mr_array *operand = &s->slots[node->inputs[k]->id].value;
        if (takes)
            memset(operand->data, 0x42, (size_t)mr_array_bytes(operand));
        else if (mr_shape_same(&operand->shape, &result->shape) && operand->dtype == result->dtype)
            result->data = memcpy(operand->data, result->data, size);
        else
            continue;
        return;
    }
}

static mr_status run_node(standin *s, const mr_node *node, mr_error *err)
{
    if (has_flaw(s, "lacks=", node->op) || node->last_position != node->position ||
        node->input_count > MAX_SLOTS || node->output_count > MAX_SLOTS)
        return mr_fail(err, MR_UNSUPPORTED, "no kernel for %s", node->op);
    if (mr_node_is(node, "Constant"))
        return MR_OK;
    const mr_array *operands[MAX_SLOTS] = {0};
    mr_array results[MAX_SLOTS] = {0};
    for (int k = 0; k < node->input_count; k++)
        operands[k] = node->inputs[k] ? &s->slots[node->inputs[k]->id].value : NULL;
    if (has_flaw(s, "rigid=", node->op) && operands[0] && operands[1] &&
        !mr_shape_same(&operands[0]->shape, &operands[1]->shape))
        return mr_fail(err, MR_UNSUPPORTED, "%s cannot broadcast", node->op);
    mr_runtime runtime = {0};
    mr_status status = mr_node_eval(results, node, operands, &runtime, err);
    for (int k = 0; k < node->output_count; k++) {
        if (status == MR_OK && node->outputs[k])
            status = keep(s, node->outputs[k], &results[k], err);
        mr_array_free(&results[k]);
    }
    if (status == MR_OK && node->output_count > 0 && node->outputs[0])
        share(s, node);
    return status;
}

static mr_status load_weights(standin *s, mr_error *err)
{
    for (int id = 0; id < s->graph->tensor_count; id++) {
        const mr_tensor *tensor = s->graph->tensors[id];
        mr_array weight;
        if (tensor->role != MR_ROLE_CONSTANT)
            continue;
        MR_TRY(mr_tensor_load(&weight, tensor, err));
        const mr_status status = keep(s, tensor, &weight, err);
        mr_array_free(&weight);
        MR_TRY(status);
    }
    return MR_OK;
}

static mr_status run_all(mr_tensor_map *outputs, standin *s, const mr_tensor_map *inputs, int runs,
                         mr_error *err)
{
    const mr_block *main = s->graph->main;
    count_uses(s);
    MR_TRY(load_weights(s, err));
    for (int run = 0; run < runs; run++) {
        for (int k = 0; k < main->input_count; k++) {
            const mr_array *given = mr_tensor_map_find(inputs, main->inputs[k]->name);
            MR_TRY(given ? keep(s, main->inputs[k], given, err)
                         : mr_fail(err, MR_INVALID, "no input %s", main->inputs[k]->name));
        }
        for (int i = 0; i < main->node_count; i++)
            MR_TRY(run_node(s, main->nodes[i], err));
    }
    for (int k = 0; k < main->output_count; k++)
        MR_TRY(mr_tensor_map_add_copy(outputs, main->outputs[k]->name,
                                      &s->slots[main->outputs[k]->id].value, err));
    return MR_OK;
}

mr_status standin_run(mr_tensor_map *outputs, const char *flaws, const mr_graph *graph,
                      const mr_tensor_map *inputs, int runs, mr_error *err)
{
    standin s = {.flaws = flaws, .graph = graph};
    s.slots = mr_arena_alloc(&s.arena, (size_t)graph->tensor_count, sizeof *s.slots);
    const mr_status status = s.slots ? run_all(outputs, &s, inputs, runs, err) : mr_no_memory(err);
    mr_arena_free(&s.arena);
    return status;
}
