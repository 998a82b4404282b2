/* Reading a graph from its rows. Nothing in them is trusted: every id is looked up and every slot
 * is checked, and mr_graph_finish then works the structure out afresh. */
#include <stdlib.h>

#include "repo/attribute.h"
#include "repo/chunk.h"
#include "repo/graph_rows.h"
#include "repo/type_text.h"

/* Omitted operands have no rows, so a small store could otherwise ask for any amount of memory. */
enum {
    MAX_SLOTS = 10 * MR_MAX_NODES
};

/* Maps one table's keys to the objects made from its rows. Keys ascend, with gaps only after a
 * rewrite. */
typedef struct keyed {
    struct entry {
        int64_t key;
        void *item;
    } * entries;
    size_t count;
} keyed;

typedef struct loader {
    mr_store *store;
    mr_graph *graph;
    mr_arena arena;
    mr_type_reader types;
    keyed blocks;
    keyed nodes;
    keyed tensors;
    int64_t slots;
    mr_query q;
    mr_error *err;
} loader;

static int64_t number(loader *l, int column)
{
    return mr_column_int(&l->q, column);
}

static const char *text(loader *l, int column)
{
    return mr_column_text(&l->q, column);
}

static const char *kept_text(loader *l, int column)
{
    const char *value = text(l, column);
    return *value ? mr_arena_string(&l->graph->arena, value) : "";
}

static mr_span span(loader *l, int column)
{
    return (mr_span){number(l, column), number(l, column + 1)};
}

/* Adds `item` under the key in the row's first column. */
static mr_status remember(loader *l, keyed *table, void *item)
{
    const int64_t key = number(l, 0);
    if (!l->store->scratch && key != (int64_t)table->count)
        return mr_odd_rows(l->err, "ids");
    if (!mr_arena_grow(&l->arena, &table->entries, table->count, sizeof *table->entries))
        return mr_no_memory(l->err);
    table->entries[table->count++] = (struct entry){key, item};
    return MR_OK;
}

static int by_key(const void *key, const void *entry)
{
    const int64_t a = *(const int64_t *)key;
    const int64_t b = ((const struct entry *)entry)->key;
    return (a > b) - (a < b);
}

static void *look_up(loader *l, const keyed *table, int column)
{
    const int64_t key = number(l, column);
    if (table->count == 0 || mr_column_is_null(&l->q, column))
        return NULL;
    if (key >= 0 && key < (int64_t)table->count && table->entries[key].key == key)
        return table->entries[key].item;
    const struct entry *found =
        bsearch(&key, table->entries, table->count, sizeof *table->entries, by_key);
    return found ? found->item : NULL;
}

static mr_status read_block(loader *l)
{
    mr_graph *graph = l->graph;
    mr_block *block = graph->main;
    if (l->blocks.count > 0) {
        block = mr_arena_alloc(&graph->arena, 1, sizeof *block);
        if (!block || !mr_arena_grow(&graph->arena, &graph->blocks, (size_t)graph->block_count,
                                     sizeof(mr_block *)))
            return mr_no_memory(l->err);
        block->id = graph->block_count;
        graph->blocks[graph->block_count++] = block;
    }
    block->name = kept_text(l, 1);
    block->span = span(l, 2);
    return block->name ? remember(l, &l->blocks, block) : mr_no_memory(l->err);
}

static mr_status read_node(loader *l)
{
    mr_block *block = look_up(l, &l->blocks, 1);
    const int64_t opset = number(l, 5);
    const int64_t inputs = number(l, 6);
    const int64_t outputs = number(l, 7);
    if (!block || opset != (int)opset || inputs < 0 || outputs < 0 ||
        inputs > MAX_SLOTS - l->slots || outputs > MAX_SLOTS - l->slots - inputs)
        return mr_odd_rows(l->err, "nodes");
    l->slots += inputs + outputs;
    mr_node *node = mr_graph_add_node(l->graph, block, text(l, 3), (int)inputs, (int)outputs);
    if (!node)
        return mr_no_memory(l->err);
    node->name = kept_text(l, 2);
    node->domain = kept_text(l, 4);
    node->opset = (int)opset;
    node->added = number(l, 8) != 0;
    node->span = span(l, 9);
    return node->name && node->domain ? remember(l, &l->nodes, node) : mr_no_memory(l->err);
}

/* From the id, digest and size of a content, starting at `column`. */
static mr_status read_weight(mr_weight *out, loader *l, int column, const char *name)
{
    const int64_t id = number(l, column);
    if (id < 0 && id >= -(int64_t)l->store->lent_count) {
        *out = l->store->lent[-id - 1];
        return MR_OK;
    }
    mr_content *content = mr_arena_alloc(&l->graph->arena, 1, sizeof *content);
    if (!content)
        return mr_no_memory(l->err);
    MR_TRY(mr_content_from_row(content, &l->q, column, name, l->err));
    *out = (mr_weight){.size_bytes = content->stream.size_bytes,
                       .stream = &content->stream,
                       .digest = content->digest};
    return MR_OK;
}

/* Makes `tensor` a constant of the type at `column`, with the content that follows. */
static mr_status read_constant(mr_tensor *tensor, loader *l, int column)
{
    const mr_array *type = NULL;
    mr_weight weight = {0};
    MR_TRY(mr_type_read(&type, &l->types, text(l, column), l->err));
    MR_TRY(read_weight(&weight, l, column + 1, tensor->name));
    const mr_status status =
        mr_graph_set_weight(l->graph, tensor, type->dtype, &type->shape, &weight, l->err);
    return status == MR_INVALID ? MR_DAMAGED : status;
}

static mr_status fill_slot(loader *l, mr_tensor **slots, int count, int64_t slot, mr_tensor *tensor)
{
    if (!tensor || slot < 0 || slot >= count || slots[slot])
        return mr_odd_rows(l->err, "edges");
    slots[slot] = tensor;
    return MR_OK;
}

static mr_status read_tensor(loader *l)
{
    mr_block *block = look_up(l, &l->blocks, 1);
    const bool produced = !mr_column_is_null(&l->q, 3);
    mr_node *producer = produced ? look_up(l, &l->nodes, 3) : NULL;
    if (!block || (produced && !producer))
        return mr_odd_rows(l->err, "tensors");
    mr_tensor *tensor = mr_graph_add_tensor(l->graph, block, text(l, 2));
    if (!tensor)
        return mr_no_memory(l->err);
    if (producer)
        MR_TRY(fill_slot(l, producer->outputs, producer->output_count, number(l, 4), tensor));
    if (!mr_column_is_null(&l->q, 5))
        MR_TRY(mr_type_read(&tensor->declared, &l->types, text(l, 5), l->err));
    tensor->origin = (uint64_t)number(l, 6);
    tensor->span = span(l, 7);
    if (!mr_column_is_null(&l->q, 10)) {
        tensor->replaceable = number(l, 9) != 0;
        MR_TRY(read_constant(tensor, l, 10));
    }
    return remember(l, &l->tensors, tensor);
}

static mr_status read_input(loader *l)
{
    mr_tensor *tensor = look_up(l, &l->tensors, 0);
    if (!tensor || tensor->role != MR_ROLE_RESULT)
        return mr_odd_rows(l->err, "inputs");
    return mr_graph_add_input(l->graph, tensor->block, tensor) ? MR_OK : mr_no_memory(l->err);
}

static mr_status read_output(loader *l)
{
    mr_block *block = look_up(l, &l->blocks, 0);
    mr_tensor *tensor = look_up(l, &l->tensors, 1);
    if (!block || !tensor)
        return mr_odd_rows(l->err, "outputs");
    return mr_graph_add_output(l->graph, block, tensor) ? MR_OK : mr_no_memory(l->err);
}

static mr_status read_operand(loader *l)
{
    mr_node *node = look_up(l, &l->nodes, 0);
    if (!node)
        return mr_odd_rows(l->err, "edges");
    return fill_slot(l, node->inputs, node->input_count, number(l, 1), look_up(l, &l->tensors, 2));
}

static mr_status read_array(mr_attr *attr, loader *l, int column)
{
    /* A tensor outside the graph, so that the array is checked and kept as a weight is. */
    mr_tensor *holder = mr_arena_alloc(&l->graph->arena, 1, sizeof *holder);
    if (!holder)
        return mr_no_memory(l->err);
    holder->name = attr->name;
    attr->array = &holder->value;
    attr->weight = &holder->weight;
    return read_constant(holder, l, column);
}

static mr_status read_attribute(loader *l)
{
    mr_node *node = look_up(l, &l->nodes, 0);
    const int64_t type = number(l, 2);
    if (!node || type < MR_ATTR_INT || type > MR_ATTR_OPAQUE)
        return mr_odd_rows(l->err, "attributes");
    mr_attr *attr = mr_graph_add_attr(l->graph, node, text(l, 1), (mr_attr_type)type);
    if (!attr)
        return mr_no_memory(l->err);
    if (type != MR_ATTR_BLOCK && type != MR_ATTR_TYPE && type != MR_ATTR_ARRAY)
        return mr_attr_decode(attr, &l->graph->arena, &l->q, 4, l->err);
    attr->count = 1;
    if (type == MR_ATTR_ARRAY)
        return read_array(attr, l, 5);
    if (type == MR_ATTR_TYPE)
        return mr_type_read(&attr->array, &l->types, text(l, 5), l->err);
    attr->block = look_up(l, &l->blocks, 3);
    return MR_OK;
}

static const struct {
    mr_status (*read)(loader *l);
    const char *sql;
} steps[] = {
    {read_block,
     "SELECT id, name, span_offset, span_size FROM block WHERE version_id = ?1 ORDER BY id"},
    {read_node, "SELECT position, block_id, name, op, domain, opset, input_count, output_count,"
                " added, span_offset, span_size FROM node WHERE version_id = ?1 ORDER BY position"},
    {read_tensor,
     "SELECT t.id, block_id, name, producer, slot, declared, origin, span_offset, span_size,"
     " replaceable, iif(role = 'constant', '{\"dtype\":' || json_quote(dtype) || ',\"shape\":' ||"
     " coalesce(shape, 'null') || '}', NULL), c.id, c.digest, c.size"
     " FROM tensor AS t LEFT JOIN content AS c ON c.id = content_id"
     " WHERE version_id = ?1 ORDER BY t.id"},
    {read_input,
     "SELECT id FROM tensor WHERE version_id = ?1 AND role = 'input' ORDER BY +block_id, +slot"},
    {read_output,
     "SELECT block_id, tensor_id FROM block_output WHERE version_id = ?1 ORDER BY block_id, slot"},
    {read_operand, "SELECT position, slot, tensor_id FROM operand WHERE version_id = ?1"},
    {read_attribute, "SELECT position, name, type, block_id, exact, value, c.id, c.digest, c.size"
                     " FROM attribute LEFT JOIN content AS c ON c.id = content_id"
                     " WHERE version_id = ?1 ORDER BY position, ordinal"},
};

static mr_status finish(loader *l)
{
    const mr_graph *graph = l->graph;
    const mr_status status = mr_graph_finish(l->graph, l->err);
    if (status != MR_OK)
        return status == MR_INVALID && !l->store->scratch ? MR_DAMAGED : status;
    for (int id = 1; id < graph->block_count; id++)
        if (!graph->blocks[id]->owner)
            return mr_odd_rows(l->err, "subgraphs");
    /* Stored analyses refer to nodes by position, so loading must not change positions. */
    for (int i = 0; !l->store->scratch && i < graph->node_count; i++)
        if (l->nodes.entries[i].item != graph->nodes[i])
            return mr_odd_rows(l->err, "positions");
    return MR_OK;
}

mr_status mr_graph_load(mr_graph *graph, mr_store *store, int64_t version_id, mr_error *err)
{
    loader l = {.store = store, .graph = graph, .types = {.graph = graph}, .err = err};
    mr_status status = MR_OK;
    for (size_t i = 0; status == MR_OK && i < MR_COUNT(steps); i++) {
        l.q = mr_query_open(store, steps[i].sql, MR_ARGS(mr_int(version_id)));
        while (status == MR_OK && mr_query_next(&l.q))
            status = steps[i].read(&l);
        status = mr_query_finish(&l.q, status, err);
    }
    if (status == MR_OK)
        status = finish(&l);
    mr_arena_free(&l.arena);
    return status;
}
