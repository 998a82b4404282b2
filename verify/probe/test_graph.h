/* A scene is one small graph that goes wrong only if one operator damages one operand:
 *
 *     root -> view -> view -> writer -> neutral -> an output
 *              |
 *              +-> (side view) -> the victim, which is needed again
 *
 * Its witness is the output in which the damage shows. */
#ifndef MR_VERIFY_PROBE_TEST_GRAPH_H
#define MR_VERIFY_PROBE_TEST_GRAPH_H

#include "engine/graph/graph.h"
#include "engine/graph/tensor_map.h"

/* The operands and attributes that an operator is given. From MR_FORM_SAME on, it changes no value
 * and so may be a view. */
typedef enum mr_op_form {
    MR_FORM_UNARY,
    MR_FORM_BINARY,
    MR_FORM_WHERE,
    MR_FORM_PRELU,
    MR_FORM_CLIP,
    MR_FORM_CHANNEL_NORM,
    MR_FORM_LAYER_NORM,
    MR_FORM_MATMUL,
    MR_FORM_CONV,
    MR_FORM_POOL,
    MR_FORM_SAME,
    MR_FORM_RESHAPE,
    MR_FORM_FLATTEN,
    MR_FORM_SQUEEZE,
    MR_FORM_UNSQUEEZE,
    MR_FORM_TRANSPOSE,
    MR_FORM_SLICE,
    MR_FORM_SPLIT,
    MR_FORM_EXPAND,
    MR_FORM_CAST,
    MR_FORM_CONCAT
} mr_op_form;

typedef struct mr_actor {
    const char *op;
    mr_op_form form;
    int opset; /* if it needs a later one than scenes usually have */
    float low; /* the range of its operands, if that is not about -4 to 4 */
    float high;
} mr_actor;

/* The operators that are probed, the likeliest views first among the views. */
extern const mr_actor mr_actors[];
extern const size_t mr_actor_count;

const mr_actor *mr_actor_named(const char *op);

typedef enum mr_root {
    MR_ROOT_RESULT,
    MR_ROOT_INPUT,
    MR_ROOT_CONSTANT
} mr_root;

typedef enum mr_victim_use {
    MR_VICTIM_LATER,   /* a later node reads the victim */
    MR_VICTIM_OUTPUT,  /* the victim is a graph output */
    MR_VICTIM_EARLIER, /* an earlier node reads it, which only another order can damage */
    /* In the rest there is no victim, and the writer's own result is the witness. */
    MR_VICTIM_NOTHING,
    MR_VICTIM_TWICE, /* the operand stands in both slots */
    MR_VICTIM_ROOM   /* the result is larger than the operand */
} mr_victim_use;

typedef enum mr_side_view {
    MR_SIDE_NONE,
    MR_SIDE_BEFORE, /* made before the writer runs */
    MR_SIDE_AFTER
} mr_side_view;

/* Places on the chain count from the root, 0, to the writer's operand, `depth`. */
typedef struct mr_plot {
    mr_root root;
    int depth;
    int victim;
    mr_side_view side;
    mr_victim_use need;
    unsigned read_earlier; /* bit k: place k has a further reader, before the writer */
    bool result_is_output;
} mr_plot;

enum {
    MR_MAX_VIEW_DEPTH = 3
};

typedef struct mr_scene {
    mr_plot plot;
    const mr_actor *writer;
    int slot;
    const mr_actor *view;
    const mr_actor *neutral; /* makes and reads tensors without sharing them */
    bool other_is_busy;      /* the writer's other operand has a later reader of its own */
    bool operand_is_busy;    /* the operand is an output and has a later reader, as a control */
    bool copied;             /* a Copy stands in front of the writer */
} mr_scene;

/* A graph of scenes that share nothing, and inputs for it. */
typedef struct mr_stage {
    mr_graph *graph;
    mr_tensor_map inputs;
} mr_stage;

/* Where a scene stands on a stage. */
typedef struct mr_scene_marks {
    const mr_node *writer;
    const mr_tensor *witness;
} mr_scene_marks;

/* The first slot, and one past the last, in which an operator takes the tensor under test. */
int mr_actor_first_slot(const mr_actor *actor);
int mr_actor_end_slot(const mr_actor *actor);

/* Whether its witness is the root itself. */
bool mr_plot_outputs_root(const mr_plot *plot);

/* Whether its operators and its plot go together. */
bool mr_scene_possible(const mr_scene *scene);

/* Scenes on one stage must agree in this. */
int mr_scene_opset(const mr_scene *scene);

/* Builds an inferred graph, and sets one of `marks` for each scene. Free the stage either way. */
mr_status mr_stage_build(mr_stage *out, mr_scene_marks *marks, const mr_scene *scenes, size_t count,
                         mr_error *err);
void mr_stage_free(mr_stage *stage);

#endif
