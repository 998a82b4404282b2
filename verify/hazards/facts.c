/* The facts that guards see. Most describe the very tensor and not its aliases, as the guards of
 * real runtimes do, which is how those fail. */
#include "verify/hazards/facts.h"

#include "engine/graph/entry.h"

/* Of what a branch hands through. Guards compare `slot` with attributes that default to -1. */
enum {
    NO_SLOT = -2
};

typedef struct mr_tensor_uses {
    int readers;
    int alias;
    int alias_readers; /* this and alias_is_output are kept with the alias */
    bool is_output;
    bool alias_is_output;
} tensor_uses;

typedef struct mr_operand_uses {
    int later_readers;
    int alias_later_readers;
    bool makes_view;
} operand_uses;

/* clang-format off */
#define FACTS(X) \
    X(position, OWN) X(slot, OWN) X(op, OWN) X(domain, OWN) X(format, OWN) X(inputs, OWN) \
    X(tensor, OWN) X(result, OWN) X(producer, OWN) X(producer_op, OWN) \
    X(readers, OWN) X(later_readers, OWN) X(is_output, OWN) X(is_input, OWN) X(is_constant, OWN) \
    X(dtype, OWN) X(rank, OWN) X(elements, OWN) X(bytes, OWN) \
    X(fits, OWN) X(same_size, OWN) X(result_is_output, OWN) \
    X(alias, ALIAS) X(makes_view, ALIAS) X(alias_readers, ALIAS) X(alias_later_readers, ALIAS) \
    X(alias_is_output, ALIAS) X(alias_is_input, ALIAS) X(alias_is_constant, ALIAS) \
    X(is_view, CHAIN) X(base, CHAIN) X(root, CHAIN) X(root_readers, CHAIN) \
    X(root_is_output, CHAIN) X(root_is_input, CHAIN) X(root_is_constant, CHAIN)

#define AS_ENUMERATOR(name, reach) FACT_##name,
#define AS_ROW(name, reach) {#name, MR_FACT_##reach},
typedef enum fact_id { FACTS(AS_ENUMERATOR) } fact_id;
const mr_fact mr_facts[] = {FACTS(AS_ROW)};
/* clang-format on */
const size_t mr_fact_count = MR_COUNT(mr_facts);

/* Nodes are counted from the last, so the running totals are the later readers. */
static void count_node(mr_use_counts *uses, const mr_node *node, const mr_sharing *views)
{
    operand_uses *operands = uses->operands[node->position];
    for (int slot = 0; slot < node->input_count; slot++) {
        if (!node->inputs[slot])
            continue;
        const tensor_uses *tensor = &uses->tensors[node->inputs[slot]->id];
        operands[slot] = (operand_uses){
            .later_readers = tensor->readers,
            .alias_later_readers = uses->tensors[tensor->alias].alias_readers,
            .makes_view = views &&
                          mr_operand_is_passed_on(views, node, slot,
                                                  &views->aliases[node->inputs[slot]->id]) &&
                          !mr_operand_is_placed(views, node, slot),
        };
    }
    for (int slot = 0; slot < node->input_count; slot++) {
        if (!node->inputs[slot])
            continue;
        tensor_uses *tensor = &uses->tensors[node->inputs[slot]->id];
        tensor->readers++;
        uses->tensors[tensor->alias].alias_readers += !operands[slot].makes_view;
    }
}

mr_status mr_use_counts_find(mr_use_counts *uses, mr_sharing *sharing, const mr_sharing *views,
                             mr_error *err)
{
    const mr_graph *graph = sharing->graph;
    mr_arena *arena = &sharing->arena;
    uses->sharing = sharing;
    uses->tensors = mr_arena_alloc(arena, (size_t)graph->tensor_count, sizeof(tensor_uses));
    uses->operands = mr_arena_alloc(arena, (size_t)graph->node_count, sizeof(operand_uses *));
    if (!uses->tensors || !uses->operands)
        return mr_no_memory(err);
    for (int id = 0; id < graph->tensor_count; id++)
        uses->tensors[id].alias = views ? views->aliases[id].root : id;
    for (int b = 0; b < graph->block_count; b++)
        for (int i = 0; i < graph->blocks[b]->output_count; i++) {
            tensor_uses *output = &uses->tensors[graph->blocks[b]->outputs[i]->id];
            output->is_output = true;
            uses->tensors[output->alias].alias_is_output = true;
        }
    for (int position = graph->node_count - 1; position >= 0; position--) {
        const mr_node *node = graph->nodes[position];
        uses->operands[position] =
            mr_arena_alloc(arena, (size_t)node->input_count, sizeof(operand_uses));
        if (!uses->operands[position])
            return mr_no_memory(err);
        count_node(uses, node, views);
    }
    return MR_OK;
}

mr_arg mr_answer_value(mr_answer answer)
{
    return answer == MR_MAYBE ? mr_null() : mr_int(answer == MR_YES);
}

static const mr_tensor *tensor_at(const mr_site *operand)
{
    return operand->handed ? operand->handed : operand->node->inputs[operand->slot];
}

static mr_arg fit_value(const mr_site *operand, bool of_size)
{
    mr_fit fit = mr_result_fit_seen(operand->node, operand->result, tensor_at(operand),
                                    operand->uses->sharing->target->doubts_declarations);
    mr_answer answer = MR_MAYBE;
    if (of_size)
        answer = fit.same_size;
    else if (fit.same_shape == MR_NO || fit.same_type == MR_NO)
        answer = MR_NO;
    else if (fit.same_shape == MR_YES)
        answer = fit.same_type;
    return mr_answer_value(answer == MR_MAYBE && operand->too_small ? MR_NO : answer);
}

static mr_arg is_callers(const mr_tensor *tensor)
{
    return mr_int(tensor->role == MR_ROLE_INPUT && mr_block_is_entry(tensor->block));
}

static mr_arg chain_value_of(const mr_site *operand, const mr_alias *memory, fact_id fact)
{
    const mr_sharing *sharing = operand->uses->sharing;
    const mr_graph *graph = sharing->graph;
    const tensor_uses *counts = operand->uses->tensors;

    /* clang-format off */
    switch (fact) {
    case FACT_is_view:             return mr_int(memory->is_view);
    case FACT_base:                return mr_int(memory->source);
    case FACT_root:                return mr_int(memory->head);
    case FACT_root_readers:        return mr_int(counts[memory->head].readers);
    case FACT_root_is_output:      return mr_int(counts[memory->head].is_output);
    case FACT_root_is_input:       return is_callers(graph->tensors[memory->head]);
    case FACT_root_is_constant:    return mr_int(mr_is_constant(sharing, graph->tensors[memory->head]));
    default:                       return mr_null();
    }
    /* clang-format on */
}

/* Behind a body, the chain depends on the run. A fact of it is known if all runs agree. */
static mr_arg chain_value(const mr_site *operand, fact_id fact)
{
    const mr_alias *first = &operand->uses->sharing->aliases[tensor_at(operand)->id];
    const mr_arg value = chain_value_of(operand, first, fact);
    for (const mr_alias *alias = first; alias; alias = alias->next)
        if (alias->may_be_copy || chain_value_of(operand, alias, fact).integer != value.integer)
            return mr_null();
    return value;
}

mr_arg mr_fact_value(const mr_site *operand, size_t fact)
{
    static const operand_uses no_operand = {MR_UNKNOWN, MR_UNKNOWN, true};
    const mr_sharing *sharing = operand->uses->sharing;
    const mr_graph *graph = sharing->graph;
    const mr_node *node = operand->node;
    const mr_tensor *tensor = tensor_at(operand);
    const mr_tensor *result = node->output_count > 0 ? node->outputs[operand->result] : NULL;
    const tensor_uses *counts = operand->uses->tensors;
    const operand_uses *use =
        operand->handed ? &no_operand : &operand->uses->operands[node->position][operand->slot];
    int alias = counts[tensor->id].alias;
    mr_dtype dtype = tensor->value.dtype;
    mr_array seen = tensor->value;
    seen.shape = mr_shape_seen(tensor, sharing->target->doubts_declarations);

    /* clang-format off */
    switch ((fact_id)fact) {
    case FACT_position:            return mr_int(node->position);
    case FACT_slot:                return mr_int(operand->handed ? NO_SLOT : operand->slot);
    case FACT_op:                  return mr_string(node->op);
    case FACT_domain:              return mr_string(node->domain);
    case FACT_format:              return mr_string(graph->format);
    case FACT_inputs:              return mr_int(node->input_count);
    case FACT_tensor:              return mr_int(tensor->id);
    case FACT_result:              return mr_int(result ? result->id : -1);
    case FACT_producer:            return mr_int(tensor->producer ? tensor->producer->position : -1);
    case FACT_producer_op:         return mr_string(tensor->producer ? tensor->producer->op : "");
    case FACT_readers:             return mr_int(counts[tensor->id].readers);
    case FACT_later_readers:       return mr_int_or_null(use->later_readers);
    case FACT_is_output:           return mr_int(counts[tensor->id].is_output);
    case FACT_is_input:            return is_callers(tensor);
    case FACT_is_constant:         return mr_int(mr_is_constant(sharing, tensor));
    case FACT_dtype:               return mr_string(dtype ? mr_dtype_name(dtype) : NULL);
    case FACT_rank:                return mr_int_or_null(seen.shape.rank);
    case FACT_elements:            return mr_int_or_null(mr_shape_count(&seen.shape));
    case FACT_bytes:               return mr_int_or_null(mr_array_bytes(&seen));
    case FACT_fits:                return fit_value(operand, false);
    case FACT_same_size:           return fit_value(operand, true);
    case FACT_result_is_output:    return mr_int(result && counts[result->id].is_output);
    case FACT_alias:               return mr_int(alias);
    case FACT_makes_view:          return mr_int(use->makes_view);
    case FACT_alias_readers:       return mr_int(counts[alias].alias_readers);
    case FACT_alias_later_readers: return mr_int_or_null(use->alias_later_readers);
    case FACT_alias_is_output:     return mr_int(counts[alias].alias_is_output);
    case FACT_alias_is_input:      return is_callers(graph->tensors[alias]);
    case FACT_alias_is_constant:   return mr_int(mr_is_constant(sharing, graph->tensors[alias]));
    default:                       return chain_value(operand, (fact_id)fact);
    }
    /* clang-format on */
}
