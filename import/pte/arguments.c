/* The node of a call, with its arguments as engine/ops/aten/aten.h describes them. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/checked.h"
#include "engine/ops/aten/aten.h"
#include "import/pte/reader.h"

typedef struct operands {
    mr_tensor **tensors;
    mr_bytes *names;
    int count;
} operands;

static void add_operand(mr_pte_reader *r, operands *list, const char *name, mr_tensor *tensor)
{
    mr_arena *arena = &r->graph->arena;
    const size_t count = (size_t)list->count;
    if (!mr_flat_spend(&r->program.flat, sizeof(mr_bytes)) ||
        !mr_pte_check(
            r, mr_arena_grow(&r->program.arena, (void *)&list->tensors, count, sizeof(void *)) &&
                   mr_arena_grow(arena, &list->names, count, sizeof(mr_bytes))))
        return;
    list->tensors[count] = tensor;
    list->names[list->count++] = (mr_bytes){name, strlen(name)};
}

/* A number is an operand only if the program works it out. */
static bool is_operand(const mr_pte_reader *r, int index)
{
    return r->method.values[index].tensor || r->variables[index].tensor;
}

static void find_operands(mr_pte_reader *r, operands *list, const char *name, int index)
{
    const mr_pte_indices items = r->method.values[index].list;
    if (is_operand(r, index))
        add_operand(r, list, name, mr_pte_use(r, index));
    for (int i = 0; i < items.count && mr_flat_spend(&r->program.flat, 1); i++)
        if (items.items[i] < 0)
            add_operand(r, list, name, NULL);
        else if (is_operand(r, items.items[i]))
            add_operand(r, list, name, mr_pte_use(r, items.items[i]));
}

/* The letter that the operator's descriptor has for an attribute, or 0. */
static char letter_of(const mr_node *node, const char *name)
{
    const mr_op *op = mr_op_find(node);
    const size_t length = strlen(name);
    for (const char *at = op ? op->attrs : NULL; at && (at = strstr(at, name)); at += length)
        if ((at == op->attrs || at[-1] == ' ') && at[length] == ':')
            return at[length + 1];
    return 0;
}

static bool add_number(mr_pte_reader *r, mr_node *node, const char *name, const mr_pte_value *value)
{
    const bool is_real = value->tag == MR_PTE_REAL;
    const int64_t integer = mr_max(mr_pte_integer(&r->program, value), -INT64_MAX);
    const double real = is_real ? mr_pte_real(&r->program, value) : (double)integer;
    const char letter = letter_of(node, name);
    if (strcmp(name, "dtype") == 0)
        return mr_graph_add_string(r->graph, node, name, mr_dtype_name(mr_pte_dtype(integer)));
    if (letter == 's') {
        char text[40];
        if (is_real) /* the exponent keeps it from reading as an integer */
            snprintf(text, sizeof text, "%.16e", real);
        else
            snprintf(text, sizeof text, "%" PRId64, integer);
        return mr_graph_add_string(r->graph, node, name, text);
    }
    return is_real || letter == 'f'
               ? mr_aten_add_reals(r->graph, node, name, MR_ATTR_FLOAT, &real, 1)
               : mr_graph_add_ints(r->graph, node, name, MR_ATTR_INT, &integer, 1);
}

static bool add_list(mr_pte_reader *r, mr_node *node, const char *name, const mr_pte_value *value)
{
    mr_flat *flat = &r->program.flat;
    const mr_flat_vector list =
        mr_flat_list(flat, value->table, 0, value->tag == MR_PTE_BOOLS ? 1 : 8);
    int64_t *ints = mr_flat_allocate(flat, &r->program.arena, list.count, sizeof *ints);
    double *reals = mr_flat_allocate(flat, &r->program.arena, list.count, sizeof *reals);
    if (!ints || !reals)
        return false;
    for (int i = 0; i < value->list.count; i++) {
        const int item = value->list.items[i];
        ints[i] = is_operand(r, item)
                      ? MR_ATEN_OPEN
                      : mr_max(mr_pte_integer(&r->program, &r->method.values[item]), -INT64_MAX);
    }
    for (int64_t i = 0; value->tag == MR_PTE_BOOLS && i < list.count; i++)
        ints[i] = mr_flat_signed(flat, list.at + i, 1) != 0;
    for (int64_t i = 0; value->tag == MR_PTE_REALS && i < list.count; i++)
        mr_flat_read(&reals[i], flat, list.at + 8 * i, sizeof *reals);
    const size_t count = (size_t)list.count;
    return value->tag == MR_PTE_REALS
               ? mr_aten_add_reals(r->graph, node, name, MR_ATTR_FLOATS, reals, count)
               : mr_graph_add_ints(r->graph, node, name, MR_ATTR_INTS, ints, count);
}

static bool add_attribute(mr_pte_reader *r, mr_node *node, const char *name, int index)
{
    const mr_pte_value *value = &r->method.values[index];
    if (is_operand(r, index) || value->tag == MR_PTE_NONE || mr_pte_is_tensor_list(value))
        return true;
    if (value->tag == MR_PTE_STRING)
        return mr_graph_add_string(
            r->graph, node, name,
            mr_flat_name(&r->program.flat, &r->program.arena, value->table, 0));
    return mr_pte_is_scalar(value) ? add_number(r, node, name, value)
                                   : add_list(r, node, name, value);
}

/* False unless the signature has exactly `count` names. */
static bool split_names(const char **names, char *text, int count)
{
    int found = 0;
    char *rest = NULL;
    for (const char *name = strtok_r(text, " ", &rest); name; name = strtok_r(NULL, " ", &rest))
        if (found++ < count)
            names[found - 1] = name;
    return found == count;
}

/* Gives the node's domain, a space and its operator. */
static char *name_call(const char **names, mr_pte_reader *r, const mr_pte_instruction *call,
                       int count)
{
    mr_arena *arena = &r->graph->arena;
    const mr_pte_signature *known =
        call->action == MR_PTE_KERNEL ? mr_pte_signature_of(call) : NULL;
    char *text = mr_arena_string(arena, known ? known->arguments : "");
    if (!text)
        return NULL;
    const bool named = known && split_names(names, text, count);
    if (named && mr_pte_is_in_place(call))
        return mr_arena_format(arena, "aten %s%s", call->name + strlen("aten::"),
                               known->op + strcspn(known->op, "."));
    if (named)
        return mr_arena_format(arena, "%s%s", strchr(known->op, ' ') ? "" : "aten ", known->op);
    for (int i = 0; i < count; i++)
        if (!(names[i] = mr_arena_format(arena, "argument_%d", i)))
            return NULL;
    if (call->action == MR_PTE_DELEGATE)
        return mr_arena_string(arena, MR_PTE_DOMAIN " delegate");
    return mr_arena_format(arena, MR_PTE_DOMAIN " %s%s%s", call->name, *call->overload ? "." : "",
                           call->overload);
}

static bool describe(mr_pte_reader *r, mr_node *node, const mr_pte_instruction *call,
                     const operands *list)
{
    mr_graph *graph = r->graph;
    const char *colon = strrchr(call->name, ':');
    const char *source = NULL;
    const char *code = NULL;
    node->name = mr_arena_format(&graph->arena, "%s@%d", colon ? colon + 1 : call->name, r->at);
    node->span = (mr_span){r->at, 1};
    mr_attr *names = mr_graph_add_attr(graph, node, "operands", MR_ATTR_STRINGS);
    if (!names || !node->name)
        return false;
    names->strings = list->names;
    names->count = (size_t)list->count;
    return (call->action == MR_PTE_KERNEL ||
            mr_graph_add_string(graph, node, "backend", call->name)) &&
           (!mr_pte_source(&source, &code, &r->program, call) ||
            (mr_graph_add_string(graph, node, "source", source) &&
             (!*code || mr_graph_add_string(graph, node, "code", code))));
}

mr_node *mr_pte_call_node(mr_pte_reader *r, const mr_pte_instruction *call, int count,
                          mr_tensor *out, int result_count)
{
    const int *arguments = call->arguments.items;
    const char **names =
        (const char **)mr_flat_allocate(&r->program.flat, &r->program.arena, count, sizeof(char *));
    char *domain = names ? name_call(names, r, call, count) : NULL;
    if (!mr_pte_check(r, domain) || !domain)
        return NULL;
    char *op = strchr(domain, ' ');
    *op++ = '\0';
    operands list = {0};
    for (int i = 0; i < count; i++)
        find_operands(r, &list, names[i], arguments[i]);
    if (out)
        add_operand(r, &list, "out", out);
    mr_node *node = mr_pte_node(r, domain, op, list.tensors, list.count, result_count);
    bool done = node && describe(r, node, call, &list);
    for (int i = 0; done && i < count; i++)
        done = add_attribute(r, node, names[i], arguments[i]);
    return mr_pte_check(r, done) ? node : NULL;
}
