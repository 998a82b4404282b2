/* From names to tensors. A name means its nearest definition so far. A use that has none waits
 * until its scope closes, and then either finds a later definition or moves out a level. */

#include "import/onnx/reader.h"

typedef struct mr_onnx_use {
    mr_tensor **slot;
    const char *name;
    const mr_node *reader;
    struct mr_onnx_use *next;
} waiting_use;

static mr_status defined_twice(const char *name, const mr_tensor *first, const mr_tensor *second,
                               mr_error *err)
{
    const mr_node *a = first->producer;
    const mr_node *b = second->producer;
    if (a && b)
        return mr_fail(err, MR_INVALID,
                       "tensor '%s' is written twice, by node '%s' (%s) and by node '%s' (%s)",
                       name, mr_node_label(a), a->op, mr_node_label(b), b->op);
    if (b)
        return mr_fail(err, MR_INVALID, "tensor '%s' is %s, but node '%s' (%s) writes it", name,
                       first->role == MR_ROLE_INPUT ? "an input" : "an initializer",
                       mr_node_label(b), b->op);
    return mr_fail(err, MR_INVALID, "tensor '%s' is defined twice", name);
}

mr_status mr_onnx_bind(mr_onnx_reader *r, mr_onnx_scope *scope, const char *name, mr_tensor *tensor)
{
    const mr_tensor *earlier = mr_map_get(&scope->tensors, name);
    if (earlier) {
        r->located = true;
        return defined_twice(name, earlier, tensor, r->err);
    }
    return mr_map_put(&scope->tensors, &r->arena, name, tensor) ? MR_OK : mr_no_memory(r->err);
}

/* A function's result takes the name that its caller has for it. Other tensors of a call get a
 * fresh name. NULL when out of memory. */
static const char *name_in_graph(bool *fresh, mr_onnx_reader *r, const mr_onnx_scope *scope,
                                 const char *name)
{
    for (; scope->call; scope = scope->call->caller) {
        const char *outside = mr_map_get(&scope->result_names, name);
        if (!outside) {
            *fresh = true;
            return mr_arena_format(&r->arena, "%s/%s", scope->call->prefix, name);
        }
        name = outside;
    }
    return name;
}

mr_status mr_onnx_define(mr_tensor **out, mr_onnx_reader *r, mr_onnx_scope *scope, const char *name,
                         mr_node *producer)
{
    if (!*name)
        return mr_fail(r->err, MR_INVALID, "an input or initializer has no name");
    bool fresh = false;
    const char *full_name = name_in_graph(&fresh, r, scope, name);
    *out = full_name ? mr_graph_add_tensor(r->graph, scope->block, full_name) : NULL;
    if (!*out || (fresh && !mr_arena_grow(&r->arena, &r->fresh, r->fresh_count, sizeof(void *))))
        return mr_no_memory(r->err);
    if (fresh)
        r->fresh[r->fresh_count++] = *out;
    (*out)->producer = producer;
    return mr_onnx_bind(r, scope, name, *out);
}

mr_status mr_onnx_use(mr_tensor **slot, mr_onnx_reader *r, mr_onnx_scope *scope, const char *name,
                      const mr_node *reader)
{
    if (!*name && !reader)
        return mr_fail(r->err, MR_INVALID, "an output of a graph has no name");
    if (!*name)
        return MR_OK;
    const mr_onnx_scope *at = scope;
    do {
        *slot = mr_map_get(&at->tensors, name);
        if (*slot)
            return MR_OK;
        const char *argument = mr_map_get(&at->arguments, name);
        if (argument)
            return mr_onnx_use(slot, r, at->call->caller, argument, reader);
        at = at->outer;
    } while (at);
    waiting_use *use = mr_arena_alloc(&r->arena, 1, sizeof *use);
    if (!use)
        return mr_no_memory(r->err);
    *use = (waiting_use){slot, name, reader, scope->waiting};
    scope->waiting = use;
    r->used_early = true;
    return MR_OK;
}

static mr_status undefined(const waiting_use *use, mr_error *err)
{
    if (!use->reader)
        return mr_fail(err, MR_INVALID, "the output '%s' is not defined anywhere", use->name);
    return mr_fail(err, MR_INVALID, "node '%s' (%s) reads '%s', which is not defined anywhere",
                   mr_node_label(use->reader), use->reader->op, use->name);
}

mr_status mr_onnx_close_scope(mr_onnx_reader *r, mr_onnx_scope *scope)
{
    const waiting_use *missing = NULL;
    while (scope->waiting) {
        waiting_use *use = scope->waiting;
        scope->waiting = use->next;
        *use->slot = mr_map_get(&scope->tensors, use->name);
        if (*use->slot)
            continue;
        if (scope->outer) {
            use->next = scope->outer->waiting;
            scope->outer->waiting = use;
        } else {
            missing = use; /* the list is newest first, and the oldest is the one to report */
        }
    }
    return missing ? undefined(missing, r->err) : MR_OK;
}

mr_status mr_onnx_settle_names(mr_onnx_reader *r)
{
    mr_graph *graph = r->graph;
    mr_map taken = {0};
    size_t next_fresh = 0;
    for (int i = 0; i < graph->tensor_count && r->fresh_count > 0; i++) {
        mr_tensor *tensor = graph->tensors[i];
        if (next_fresh < r->fresh_count && r->fresh[next_fresh] == tensor)
            next_fresh++;
        else if (!mr_map_put(&taken, &r->arena, tensor->name, tensor))
            return mr_no_memory(r->err);
    }
    for (size_t i = 0; i < r->fresh_count; i++) {
        mr_tensor *tensor = r->fresh[i];
        while (tensor->name && mr_map_get(&taken, tensor->name))
            tensor->name = mr_arena_format(&graph->arena, "%s_%d", tensor->name, tensor->id);
        if (!tensor->name || !mr_map_put(&taken, &r->arena, tensor->name, tensor))
            return mr_no_memory(r->err);
    }
    return MR_OK;
}
