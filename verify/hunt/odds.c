#include "verify/hunt/odds.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/random.h"
#include "engine/graph/convert.h"
#include "engine/op/op.h"
#include "verify/graphs/operators.h"

enum {
    MAX_FEATURES = 96
};

/* What is left of a feature's blame each time that it passes. */
static const double forgiveness = 0.8;

typedef struct tally {
    double passes;
    double blame;
} tally;

typedef struct features {
    mr_odds *odds;
    tally *items[MAX_FEATURES];
    int count;
} features;

static MR_PRINTF(2, 3) void add(features *f, const char *format, ...)
{
    char name[128];
    va_list args;
    va_start(args, format);
    vsnprintf(name, sizeof name, format, args);
    va_end(args);
    mr_odds *odds = f->odds;
    tally *found = mr_map_get(&odds->tallies, name);
    if (!found) {
        const char *key = mr_arena_string(&odds->arena, name);
        found = key ? mr_arena_alloc(&odds->arena, 1, sizeof *found) : NULL;
        if (!found || !mr_map_put(&odds->tallies, &odds->arena, key, found))
            return;
    }
    for (int i = 0; i < f->count; i++)
        if (f->items[i] == found)
            return;
    if (f->count < MAX_FEATURES)
        f->items[f->count++] = found;
}

static const char *describe_ints(const int64_t *values, size_t count)
{
    bool even = true;
    for (size_t i = 0; i < count; i++) {
        if (values[i] < 0)
            return "negative";
        even &= values[i] == values[0];
    }
    return !even ? "uneven" : count == 0 || values[0] > 1 ? "large" : values[0] ? "one" : "zero";
}

static void add_attributes(features *f, const mr_node *node)
{
    const char *listed = mr_op_find(node)->attrs;
    for (; listed && *listed; listed += strcspn(listed, " "), listed += strspn(listed, " ")) {
        char name[48];
        snprintf(name, sizeof name, "%.*s", (int)strcspn(listed, ":"), listed);
        const mr_attr *attr = mr_node_attr(node, name);
        add(f, "%s %s %s", node->op, name,
            !attr           ? "absent"
            : attr->ints    ? describe_ints(attr->ints, attr->count)
            : attr->strings ? attr->strings[0].bytes
                            : "given");
    }
}

static void add_operand(features *f, const mr_node *node, int slot)
{
    const mr_tensor *operand = node->inputs[slot];
    const mr_array *value = &operand->value;
    const bool constant = operand->role == MR_ROLE_CONSTANT;
    add(f, "%s %d %s", node->op, slot, constant ? "constant" : "variable");
    add(f, "%s %d rank %d", node->op, slot, value->shape.rank);
    add(f, "%s %d %s", node->op, slot, mr_dtype_name(value->dtype));
    if (slot == 0 || !constant)
        add(f, "%s rank %d", mr_dtype_name(value->dtype), value->shape.rank > 0);
    if (constant && value->dtype == MR_I64)
        add(f, "%s %d %s", node->op, slot,
            describe_ints(value->data, (size_t)mr_shape_count(&value->shape)));
}

static void add_node(features *f, const mr_node *node)
{
    const mr_array *result = &node->outputs[0]->value;
    add(f, "%s", node->op);
    add(f, "%s of %d since %d", node->op, node->input_count, node->opset);
    add(f, "%s gives %s", node->op, mr_dtype_name(result->dtype));
    add(f, "gives %s rank %d", mr_dtype_name(result->dtype), result->shape.rank > 0);
    for (int slot = 0; slot < node->input_count; slot++)
        if (node->inputs[slot])
            add_operand(f, node, slot);
    add_attributes(f, node);
}

static void add_link(features *f, const mr_node *node, int slot)
{
    const mr_tensor *operand = node->inputs[slot];
    const char *reader = mr_op_family(node->op);
    const bool shared = mr_tensor_reader_count(operand) > 1;
    if (operand->role == MR_ROLE_RESULT) {
        const mr_node *maker = operand->producer;
        const char *use = mr_tensor_is_output(operand) ? "output" : shared ? "shared" : "alone";
        add(f, "%s to %s %d %s", mr_op_family(maker->op), reader, slot, use);
        add(f, "%s of %s to %s %d %s", maker->op,
            maker->inputs[0]->role == MR_ROLE_CONSTANT ? "constant" : "variable", node->op, slot,
            use);
    } else if (shared) {
        add(f, "%s %d shares %s", reader, slot,
            operand->role == MR_ROLE_INPUT ? "an input" : "a constant");
    }
}

static features links_of(mr_odds *odds, const mr_graph *graph)
{
    features f = {.odds = odds};
    const int twins = mr_most_twins(graph);
    if (twins > 1)
        add(&f, "%d equal nodes", twins);
    for (int i = 0; i < graph->node_count; i++)
        for (int slot = 0; slot < graph->nodes[i]->input_count; slot++)
            if (graph->nodes[i]->inputs[slot])
                add_link(&f, graph->nodes[i], slot);
    return f;
}

static features features_of(mr_odds *odds, const mr_node *node)
{
    features f = {.odds = odds};
    if (!mr_node_is_constant(node))
        add_node(&f, node);
    return f;
}

static double chance_of_passing(const tally *t)
{
    return (t->passes + 1) / (t->passes + 1 + t->blame);
}

static void credit(features f)
{
    for (int i = 0; i < f.count; i++) {
        f.items[i]->passes++;
        f.items[i]->blame *= forgiveness;
    }
}

void mr_odds_pass(mr_odds *odds, const mr_graph *graph)
{
    for (int i = 0; i < graph->node_count; i++)
        credit(features_of(odds, graph->nodes[i]));
    credit(links_of(odds, graph));
}

/* Those that would then look the worst take the blame, which spares what has often passed. */
static void blame(features f, double weight)
{
    double worst = 1;
    double chances[MAX_FEATURES];
    for (int i = 0; i < f.count; i++) {
        chances[i] = chance_of_passing(&(tally){f.items[i]->passes, f.items[i]->blame + weight});
        worst = fmin(worst, chances[i]);
    }
    for (int i = 0; i < f.count; i++)
        if (chances[i] <= 1.25 * worst)
            f.items[i]->blame += weight;
}

void mr_odds_blame(mr_odds *odds, const mr_graph *graph, double weight)
{
    const features links = links_of(odds, graph);
    blame(links, weight);
    for (int i = 0; links.count == 0 && i < graph->node_count; i++)
        blame(features_of(odds, graph->nodes[i]), weight);
}

/* After n failures and no pass, a feature is still tried about once in n * n times. */
static bool allow(features f)
{
    double worst = 1;
    for (int i = 0; i < f.count; i++)
        worst = fmin(worst, chance_of_passing(f.items[i]));
    return ldexp((double)(mr_random_bits(&f.odds->random) >> 11), -53) < worst * worst;
}

bool mr_odds_allow_node(void *odds, const mr_node *node)
{
    return allow(features_of(odds, node));
}

bool mr_odds_allow_links(mr_odds *odds, const mr_graph *graph)
{
    return allow(links_of(odds, graph));
}

void mr_odds_free(mr_odds *odds)
{
    mr_arena_free(&odds->arena);
    odds->tallies = (mr_map){0};
}
