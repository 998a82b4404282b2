/* Writing a graph's rows, each table in the order of its key. */
#include "repo/attribute.h"
#include "repo/graph_rows.h"
#include "repo/type_text.h"

enum {
    LARGE_GRAPH_NODES = 2000
};

typedef struct writer {
    mr_store *store;
    const mr_graph *graph;
    mr_arg version;
    const mr_stored_weight *next_weight;
    int64_t first_origin;
} writer;

static mr_status write_blocks(const writer *w, mr_error *err)
{
    mr_query q =
        mr_query_open(w->store, "INSERT INTO block VALUES (?1, ?2, ?3, ?4, ?5, ?6)", MR_NO_ARGS);
    for (int id = 0; id < w->graph->block_count; id++) {
        const mr_block *block = w->graph->blocks[id];
        mr_query_run(&q, MR_ARGS(w->version, mr_int(id), mr_string(block->name),
                                 block->owner ? mr_int(block->owner->position) : mr_null(),
                                 mr_int(block->span.offset), mr_int(block->span.size)));
    }
    return mr_query_close(&q, err);
}

static mr_status write_nodes(const writer *w, mr_error *err)
{
    mr_query q = mr_query_open(
        w->store,
        "INSERT INTO node VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13)",
        MR_NO_ARGS);
    for (int position = 0; position < w->graph->node_count; position++) {
        const mr_node *node = w->graph->nodes[position];
        mr_query_run(&q, MR_ARGS(w->version, mr_int(position), mr_int(node->last_position),
                                 mr_int(node->block->id), mr_string(node->name),
                                 mr_string(node->op), mr_string(node->domain), mr_int(node->opset),
                                 mr_int(node->input_count), mr_int(node->output_count),
                                 mr_int(node->added), mr_int(node->span.offset),
                                 mr_int(node->span.size)));
    }
    return mr_query_close(&q, err);
}

static int64_t origin_of(const writer *w, const mr_tensor *tensor)
{
    return tensor->origin || !w->first_origin ? (int64_t)tensor->origin
                                              : w->first_origin + tensor->id;
}

static void write_tensor(writer *w, mr_query *q, const mr_tensor *tensor, mr_arg shape,
                         mr_arg declared)
{
    static const char *const roles[] = {
        [MR_ROLE_RESULT] = "result", [MR_ROLE_INPUT] = "input", [MR_ROLE_CONSTANT] = "constant"};
    const mr_array *value = &tensor->value;
    const bool constant = tensor->role == MR_ROLE_CONSTANT;
    const mr_arg content = constant ? mr_int(w->next_weight++->content_id) : mr_null();
    const bool has_slot = tensor->producer || tensor->role == MR_ROLE_INPUT;
    const int64_t bytes = value->kind == MR_DENSE ? mr_array_bytes(value) : MR_UNKNOWN;
    mr_query_run(
        q, MR_ARGS(w->version, mr_int(tensor->id), mr_int(tensor->block->id),
                   mr_string(tensor->name), mr_string(roles[tensor->role]),
                   tensor->producer ? mr_int(tensor->producer->position) : mr_null(),
                   has_slot ? mr_int(tensor->slot) : mr_null(),
                   mr_string(value->dtype == MR_DTYPE_UNKNOWN ? NULL : mr_dtype_name(value->dtype)),
                   shape, mr_int_or_null(constant ? tensor->weight.size_bytes : bytes), declared,
                   content, mr_int(tensor->replaceable), mr_int(origin_of(w, tensor)),
                   mr_int(tensor->span.offset), mr_int(tensor->span.size)));
}

static mr_status write_tensors(writer *w, mr_error *err)
{
    mr_query q = mr_query_open(w->store,
                               "INSERT INTO tensor VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10,"
                               " ?11, ?12, ?13, ?14, ?15, ?16)",
                               MR_NO_ARGS);
    mr_status status = MR_OK;
    mr_text shape = {0};
    mr_text declared = {0};
    for (int id = 0; status == MR_OK && id < w->graph->tensor_count; id++) {
        const mr_tensor *tensor = w->graph->tensors[id];
        mr_text_clear(&shape);
        mr_text_clear(&declared);
        mr_text_add_shape(&shape, w->graph, &tensor->value.shape);
        if (tensor->declared)
            mr_text_add_type(&declared, w->graph, tensor->declared);
        if (shape.failed || declared.failed)
            status = mr_no_memory(err);
        else
            write_tensor(w, &q, tensor,
                         mr_string(tensor->value.shape.rank < 0 ? NULL : shape.bytes),
                         mr_string(tensor->declared ? declared.bytes : NULL));
    }
    mr_text_free(&shape);
    mr_text_free(&declared);
    return mr_query_finish(&q, status, err);
}

/* Rows of operand and block_output have the same form: node or block, slot, tensor. */
static void write_slots(const writer *w, mr_query *q, int owner, mr_tensor *const *tensors,
                        int count)
{
    for (int slot = 0; slot < count; slot++)
        if (tensors[slot])
            mr_query_run(
                q, MR_ARGS(w->version, mr_int(owner), mr_int(slot), mr_int(tensors[slot]->id)));
}

static mr_status write_uses(const writer *w, mr_error *err)
{
    const mr_graph *graph = w->graph;
    mr_query q = mr_query_open(w->store, "INSERT INTO operand VALUES (?1, ?2, ?3, ?4)", MR_NO_ARGS);
    for (int i = 0; i < graph->node_count; i++)
        write_slots(w, &q, i, graph->nodes[i]->inputs, graph->nodes[i]->input_count);
    MR_TRY(mr_query_close(&q, err));

    q = mr_query_open(w->store, "INSERT INTO block_output VALUES (?1, ?2, ?3, ?4)", MR_NO_ARGS);
    for (int i = 0; i < graph->block_count; i++)
        write_slots(w, &q, i, graph->blocks[i]->outputs, graph->blocks[i]->output_count);
    return mr_query_close(&q, err);
}

static mr_status write_attributes(writer *w, mr_error *err)
{
    mr_query q = mr_query_open(
        w->store, "INSERT INTO attribute VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9)", MR_NO_ARGS);
    mr_status status = MR_OK;
    mr_attr_columns columns = {0};
    for (int position = 0; position < w->graph->node_count; position++) {
        const mr_node *node = w->graph->nodes[position];
        for (int i = 0; status == MR_OK && i < node->attr_count; i++) {
            const mr_attr *attr = &node->attrs[i];
            const mr_arg content =
                attr->type == MR_ATTR_ARRAY ? mr_int(w->next_weight++->content_id) : mr_null();
            const mr_arg block = attr->type == MR_ATTR_BLOCK ? mr_int(attr->block->id) : mr_null();
            status = mr_attr_encode(&columns, w->graph, attr, err);
            if (status == MR_OK)
                mr_query_run(&q, MR_ARGS(w->version, mr_int(position), mr_int(i),
                                         mr_string(attr->name), mr_int(attr->type), columns.value,
                                         columns.exact, content, block));
        }
    }
    mr_attr_columns_free(&columns);
    return mr_query_finish(&q, status, err);
}

static mr_status write_all(writer *w, mr_error *err)
{
    MR_TRY(write_blocks(w, err));
    MR_TRY(write_nodes(w, err));
    MR_TRY(write_tensors(w, err));
    MR_TRY(write_uses(w, err));
    return write_attributes(w, err);
}

mr_status mr_graph_store(mr_store *store, int64_t version_id, const mr_graph *graph,
                         const mr_weights *weights, int64_t first_origin, mr_error *err)
{
    writer w = {store, graph, mr_int(version_id), weights->items, first_origin};
    if (graph->node_count < LARGE_GRAPH_NODES)
        return write_all(&w, err);
    /* mr_graph_finish has checked all that the foreign keys would look up again, row by row.
     * Switching them off has its price too: SQLite then compiles every kept statement again. */
    sqlite3_db_config(store->db, SQLITE_DBCONFIG_ENABLE_FKEY, 0, NULL);
    const mr_status status = write_all(&w, err);
    sqlite3_db_config(store->db, SQLITE_DBCONFIG_ENABLE_FKEY, 1, NULL);
    return status;
}
