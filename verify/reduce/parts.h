/* Every layer is run on the engine's values, so whatever error it shows is its own. Layers that do
 * not read each other can share a model, and a graph needs only two or three such parts.
 *
 * A layer is a node together with what a runtime fuses into it: the nodes that make its constants,
 * those that dequantise its operands, and the one that quantises its result. Complex numbers cannot
 * be handed from one model to another, so the nodes that make those come along too. */
#ifndef MR_VERIFY_REDUCE_PARTS_H
#define MR_VERIFY_REDUCE_PARTS_H

#include "verify/noise/judge.h"
#include "verify/trial/trial.h"

enum {
    MR_MAX_PARTS = 16,      /* with the halves of those that the runtime cannot run */
    MR_ALONE = MR_MAX_PARTS /* the part for one layer, or a pair */
};

/* By position, for the nodes of the main block. */
typedef struct mr_layer_facts {
    bool constant;
    bool auxiliary;      /* it comes along with each layer that reads it */
    const mr_node *head; /* of the layer whose result it quantises; else itself */
    uint32_t barred;     /* the parts that give what it reads, or for an auxiliary node hands on */
    int part;            /* of a head */
    bool checked;
    double ratio;     /* of a head: its own error over its own noise */
    double grossness; /* of the results of a head that are beyond their noise */
    mr_layer_error largest;
} mr_layer_facts;

/* Set `job` and `runner`, and zero the rest. */
typedef struct mr_parts {
    const mr_judge_job *job;
    const mr_block *main;
    mr_runner runner;
    mr_process_end end; /* of its last run */
    mr_source source;   /* of a stored model */
    mr_trial *whole;
    mr_layer_facts *nodes;
    mr_trial *parts[MR_MAX_PARTS + 1]; /* NULL if it did not run */
    int part_count;
    mr_error refusal; /* why a part did not run */
    mr_arena arena;
} mr_parts;

static inline mr_layer_facts *mr_facts_of(const mr_parts *p, const mr_node *node)
{
    return &p->nodes[node->position];
}

static inline bool mr_is_head(const mr_parts *p, const mr_node *node)
{
    return !mr_facts_of(p, node)->auxiliary && mr_facts_of(p, node)->head == node;
}

/* Packs the layers into parts, and has the runner run each. */
mr_status mr_parts_run(mr_parts *p, bool stops_at_time_out, mr_error *err);

/* Sets the ratios of the layers that ran, against the noise of this precision. */
mr_status mr_parts_judge(mr_parts *p, mr_dtype precision, mr_error *err);

/* Gives a layer, and another if there is one, a model of their own, and judges them anew. */
mr_status mr_parts_run_apart(mr_parts *p, const mr_node *node, const mr_node *other,
                             mr_dtype precision, mr_error *err);

void mr_parts_free(mr_parts *p);

#endif
