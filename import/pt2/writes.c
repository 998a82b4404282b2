/* Giving a node's results their storages, and stating its writes for the hazard analysis.
 *
 * The analysis takes one write from a node, and follows it back to the last write or copy. So a
 * node with other writes is followed by a `mutate` node for each, and a write that reaches an input
 * or a weight in a way that the analysis would not find, by a `write_through` node on that. */
#include <string.h>

#include "import/pt2/reader.h"

static mr_status add_slot(mr_pt2_reader *r, mr_node *node, const char *name, int64_t slot)
{
    return mr_graph_add_ints(r->graph, node, name, MR_ATTR_INT, &slot, 1) ? MR_OK
                                                                          : mr_no_memory(r->err);
}

/* Adds a node that overwrites its first operand on behalf of `cause`. */
static mr_status insert_write(mr_node **out, mr_pt2_reader *r, const char *op, const mr_node *cause,
                              const mr_pt2_operands *operands, const mr_pt2_value *written,
                              bool certain)
{
    static const char *const inherited[] = {"source", "code"};
    MR_TRY(mr_pt2_insert(out, r, "aten", op, operands, cause->name));
    bool stored =
        mr_graph_add_string(r->graph, *out, "result_type", mr_dtype_name(written->meta.dtype)) &&
        (!written->first->declared ||
         mr_graph_declare(r->graph, (*out)->outputs[0], written->first->declared));
    for (size_t i = 0; stored && i < MR_COUNT(inherited); i++) {
        const char *text = mr_node_string(cause, inherited[i], NULL);
        stored = !text || mr_graph_add_string(r->graph, *out, inherited[i], text);
    }
    if (!stored)
        return mr_no_memory(r->err);
    return certain ? add_slot(r, *out, "writes", 0) : MR_OK;
}

static mr_status write_to(mr_pt2_reader *r, const mr_node *cause, mr_pt2_value *result,
                          const mr_pt2_value *written, bool certain)
{
    const mr_pt2_owners owners = mr_pt2_hidden_owners(written);
    for (int i = 0; written->meta.reach > 0 && i < owners.count; i++) {
        struct mr_pt2_operand self = {.argument = "self", .tensor = owners.items[i]->first};
        mr_node *node = NULL;
        MR_TRY(insert_write(&node, r, "write_through", cause, &(mr_pt2_operands){&self, 1},
                            owners.items[i], certain && owners.certain));
    }
    return mr_pt2_write_to(r, result, written);
}

/* The node's other operands in that storage go along, since the write may damage them. */
static mr_status mutate(mr_pt2_reader *r, const mr_node *cause, const mr_pt2_operands *all,
                        int slot, bool certain)
{
    mr_pt2_value *written = all->items[slot].value;
    mr_pt2_operands operands = {0};
    mr_node *node = NULL;
    for (int i = 0; i < all->count; i++) {
        mr_pt2_value *value = mr_pt2_tensor_in(all, (slot + i) % all->count);
        if (!value || value->storage != written->storage)
            continue;
        MR_TRY(mr_pt2_add_operand(r, &operands, i ? "others" : "self", NULL));
        operands.items[operands.count - 1].value = value;
    }
    MR_TRY(mr_pt2_refresh(r, &operands));
    MR_TRY(insert_write(&node, r, "mutate", cause, &operands, written, certain));
    const mr_pt2_value after = {.name = node->name,
                                .meta = written->meta,
                                .first = node->outputs[0],
                                .tensor = node->outputs[0]};
    mr_pt2_value *result = mr_arena_copy(&r->arena, &after, sizeof after);
    return result ? write_to(r, cause, result, written, certain) : mr_no_memory(r->err);
}

static mr_status check_type(mr_pt2_reader *r, const mr_pt2_value *result, const mr_pt2_value *base)
{
    if (result->meta.dtype == base->meta.dtype)
        return MR_OK;
    return mr_fail(r->err, MR_UNSUPPORTED, "it gives the bytes of '%s' another type", base->name);
}

/* The analysis takes the results for views, of unknown layout, of the likeliest operand. */
static mr_status share_maybe(mr_pt2_reader *r, mr_node *node, const mr_pt2_operands *operands,
                             const mr_pt2_operands *results)
{
    int likeliest = -1;
    for (int slot = operands->count - 1; slot >= 0; slot--) {
        const mr_pt2_value *value = mr_pt2_tensor_in(operands, slot);
        if (value && (likeliest < 0 || value->meta.dtype == results->items[0].value->meta.dtype))
            likeliest = slot;
    }
    bool shared = false;
    for (int i = 0; likeliest >= 0 && i < results->count; i++) {
        if (mr_pt2_tensor_in(results, i))
            mr_pt2_may_alias(results->items[i].value, operands, likeliest);
        shared |= mr_pt2_tensor_in(results, i) != NULL;
    }
    return shared ? add_slot(r, node, "aliases", likeliest) : MR_OK;
}

static mr_status share(mr_pt2_reader *r, mr_node *node, const mr_pt2_operands *operands,
                       const mr_pt2_operands *results, mr_pt2_sharing sharing)
{
    for (int i = 0; i < results->count; i++) {
        mr_pt2_value *result = results->items[i].value;
        const bool each = sharing == MR_PT2_VIEW_OF_EACH;
        const mr_pt2_value *base = mr_pt2_tensor_in(operands, each ? i : 0);
        if (!base || !result->meta.json || (!each && sharing != MR_PT2_VIEWS)) {
            MR_TRY(mr_pt2_allocate(r, result, NULL));
            continue;
        }
        MR_TRY(check_type(r, result, base));
        MR_TRY(mr_pt2_alias(r, result, base, each));
    }
    if (sharing == MR_PT2_MAY_BE_VIEWS)
        return share_maybe(r, node, operands, results);
    return sharing == MR_PT2_VIEWS ? add_slot(r, node, "aliases", 0) : MR_OK;
}

/* The analysis takes an operator without a descriptor to work position for position. That is untrue
 * of mm(a, b, out=a), for which PyTorch gives a wrong result and no error. */
static mr_status mark_rereading(mr_pt2_reader *r, mr_node *node, const mr_pt2_operands *operands,
                                int slot)
{
    if (mr_op_find(node) || strcmp(node->domain, "aten") != 0)
        return MR_OK;
    for (int i = 0; i < operands->count; i++) {
        const mr_pt2_value *value = mr_pt2_tensor_in(operands, i);
        if (i != slot && value && value->storage == operands->items[slot].value->storage &&
            !mr_pt2_may_overwrite(node->op, operands->items[i].argument))
            return add_slot(r, node, "rereads", i);
    }
    return MR_OK;
}

/* The usual case: the one result is the one operand that is written. */
static mr_status write_result(mr_pt2_reader *r, mr_node *node, mr_pt2_operands *operands, int slot,
                              mr_pt2_value *result)
{
    const mr_pt2_value *written = operands->items[slot].value;
    MR_TRY(mark_rereading(r, node, operands, slot));
    if (mr_pt2_write_of(node, operands, slot, true) == MR_PT2_OUT ||
        !mr_node_reads_data(node, slot))
        operands->items[slot].value = NULL;
    MR_TRY(mr_pt2_note_writes(r, node, operands));
    MR_TRY(check_type(r, result, written));
    MR_TRY(add_slot(r, node, "writes", slot));
    return write_to(r, node, result, written, true);
}

static bool is_returned(mr_pt2_write write)
{
    return write == MR_PT2_IN_PLACE || write == MR_PT2_OUT;
}

/* The first results are the operands that are written in place or given as `out`, in order. */
static mr_status write_several(mr_pt2_reader *r, const mr_node *node,
                               const mr_pt2_operands *operands, const mr_pt2_operands *results)
{
    for (int slot = 0, next = 0; slot < operands->count; slot++) {
        const mr_pt2_write write = mr_pt2_write_of(node, operands, slot, results->count > 0);
        if (write != MR_PT2_UNWRITTEN)
            MR_TRY(mutate(r, node, operands, slot, write != MR_PT2_MAYBE_WRITTEN));
        mr_pt2_value *result = is_returned(write) ? mr_pt2_tensor_in(results, next++) : NULL;
        if (result) {
            MR_TRY(check_type(r, result, operands->items[slot].value));
            MR_TRY(mr_pt2_alias(r, result, operands->items[slot].value, true));
        }
    }
    return MR_OK;
}

mr_status mr_pt2_apply_effects(mr_pt2_reader *r, mr_node *node, mr_pt2_operands *operands,
                               const mr_pt2_operands *results)
{
    mr_pt2_value *first = results->count ? results->items[0].value : NULL;
    const mr_pt2_sharing sharing =
        first ? mr_pt2_sharing_of(node, operands, &first->meta) : MR_PT2_FRESH;
    int written = 0;
    int returned = -1;
    for (int slot = sharing == MR_PT2_VIEWS; slot < operands->count; slot++) {
        const mr_pt2_write write = mr_pt2_write_of(node, operands, slot, first != NULL);
        written += write != MR_PT2_UNWRITTEN;
        returned = is_returned(write) ? slot : returned;
    }
    if (written == 1 && returned >= 0 && results->count == 1 && first->meta.json)
        return write_result(r, node, operands, returned, first);
    const bool unread = sharing == MR_PT2_VIEWS;
    if (first && first->meta.json)
        MR_TRY(mr_pt2_note_writes(
            r, node,
            unread ? &(mr_pt2_operands){operands->items + 1, operands->count - 1} : operands));
    MR_TRY(share(r, node, operands, results, returned >= 0 ? MR_PT2_FRESH : sharing));
    return written ? write_several(r, node, operands, results) : MR_OK;
}
