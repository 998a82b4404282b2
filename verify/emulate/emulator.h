/* The emulated runtime. emulator.c walks the graph, step.c runs one node, and view.c, overwrite.c,
 * place.c and boundary.c apply its effects to memory. Every run keeps the write logs of
 * write_log.h. */
#ifndef MR_VERIFY_EMULATE_EMULATOR_H
#define MR_VERIFY_EMULATE_EMULATOR_H

#include "verify/emulate/emulate.h"
#include "verify/emulate/memory.h"

typedef enum mr_branching {
    MR_BRANCH_BY_CONDITION,
    MR_BRANCH_THEN,
    MR_BRANCH_ELSE
} mr_branching;

/* How to run. A zeroed one is the target as it is. */
typedef struct mr_scenario {
    /* Every tensor is detached, so writes are logged but corrupt nothing. The outputs are then
     * correct, and one hazard cannot hide another by stopping the run. */
    bool track_only;
    const mr_node *focus;
    bool focus_first;       /* it runs as soon as the edges allow */
    mr_branching branching; /* if forced, an If still takes the branch that holds the focus */
    const bool *exempt;     /* by position: run out of place, unless the focus; or NULL */
} mr_scenario;

/* Where in the result of a copy-free Concat a tensor is to be made. */
typedef struct mr_reservation {
    const mr_node *concat; /* NULL for nowhere */
    int slot;
    int64_t start; /* along the axis */
} mr_reservation;

/* An operand for which the runtime has fused a tensor away, or repacked it. */
typedef struct mr_optimised_use {
    const mr_node *node;
    int slot;
    bool fuses;
    struct mr_optimised_use *next;
} mr_optimised_use;

/* The emulator's state for one tensor. */
typedef struct mr_tensor_state {
    mr_live_tensor *live;
    int use_count; /* by the nodes and outputs of its own block */
    int uses_left;
    bool constant; /* a weight, or folded into one */
    bool bound;    /* an input of its block that a result is bound to */
    bool watched;
    bool copied;       /* some node has it as a private operand */
    mr_array snapshot; /* its value when it was made, if it is watched or copied */
    mr_array weight;   /* of a constant; never changed */
    mr_shape shape;    /* as inferred, or as the dry run saw it */
    bool shares;       /* in the dry run, it aliased an operand's memory */
    mr_reservation place;
    mr_optimised_use *optimised;
    mr_live_tensor *handed; /* while its node runs: what a body has handed through for it */
} mr_tensor_state;

typedef struct mr_emulator {
    mr_runtime runtime; /* first, so that run_block can find the emulator */
    const mr_emulation *emulation;
    mr_scenario scenario;
    bool dry_run; /* the run only gathers what Concat placement needs */
    const mr_tensor_map *inputs;
    mr_tensor_state *tensors; /* by id */
    mr_faults *faults;        /* of the last run, by position; after those, the faults of no node */
    bool *early;              /* by position: the nodes that run before the others of their block */
    mr_array *main_inputs;
    mr_array *main_outputs;
    mr_arena arena;
} mr_emulator;

/* Both arguments must outlive the emulator. Close it even if this fails. */
mr_status mr_emulator_open(mr_emulator *emulator, const mr_emulation *emulation,
                           const mr_tensor_map *inputs, mr_error *err);
void mr_emulator_close(mr_emulator *emulator);

/* Runs with intact constants, and if that damages one, once more. `outputs` and `faults` are then
 * those of the second run and of both. `outputs` is empty on entry. */
mr_status mr_emulator_run(mr_tensor_map *outputs, mr_emulator *emulator,
                          const mr_scenario *scenario, mr_error *err);

/* The faults of all nodes in the last run. */
mr_faults mr_emulator_faults(const mr_emulator *emulator);

/* Whether the scenario keeps the node from doing damage. */
bool mr_emulator_is_exempt(const mr_emulator *emulator, const mr_node *node);

/* The effect of a result. The effects may be those of a graph that this one is a clone of, so a
 * bound input is found again by its place. */
mr_effect mr_emulator_effect(const mr_emulator *emulator, const mr_node *node, int result);

/* Finds a live tensor. A constant is loaded on first use. */
mr_status mr_emulator_find(mr_live_tensor **out, mr_emulator *emulator, const mr_tensor *tensor,
                           mr_error *err);

/* Lists the operands that the target fuses or repacks. False when out of memory. */
bool mr_emulator_optimise(mr_emulator *emulator);

/* Checks a use of a tensor, by an operand or without `node` as an output, against that list and
 * records the faults. Says whether the use is to find poison. */
bool mr_emulator_misses(mr_emulator *emulator, const mr_tensor *tensor, const mr_node *node,
                        int slot);

/* A tensor in the same place as `live`, whose own values are poison. */
mr_status mr_emulator_spoil(mr_live_tensor **out, const mr_live_tensor *live, mr_error *err);

/* One node while it runs. Each list has an entry for each operand or result. */
typedef struct mr_emu_step {
    mr_emulator *emulator;
    const mr_node *node;
    const mr_op *op;
    const mr_effect *first;
    int result; /* the one at hand, and its effect */
    mr_effect effect;
    mr_live_tensor *destination; /* that it overwrites or takes */
    mr_live_tensor **operands;
    mr_live_tensor **spoilt; /* those operands that were fused away or repacked for another */
    mr_array *values;        /* of the operands, once they are read */
    const mr_array **in;
    mr_array *out;
    mr_live_tensor **results; /* those left NULL get a buffer of their own, from `out` */
} mr_emu_step;

/* Runs a node and leaves each result in its tensor's state. */
mr_status mr_emu_step_run(mr_emulator *emulator, const mr_node *node, mr_error *err);

/* Checks a read of an operand against its write log. Without `data`, only the shape is read. */
void mr_emu_step_use(mr_emu_step *step, int slot, bool data);
void mr_emu_step_use_except(mr_emu_step *step, int except);

/* Whether the operator reads more of an operand than its shape. */
bool mr_emu_step_reads_data(const mr_emu_step *step, int slot);

/* Reads the operands that are not yet in `in`, and runs the kernel into `out`. */
mr_status mr_emu_step_evaluate(mr_emu_step *step, mr_error *err);

/* Frees `values` and `out`, so that the kernel can be run on something else. */
void mr_emu_step_reset(mr_emu_step *step);

/* Makes `live` the result in `slot`, and writes `out[slot]` to its memory. */
mr_status mr_emu_step_store(mr_emu_step *step, int slot, mr_live_tensor *live, mr_error *err);

bool mr_emu_step_is_private(const mr_emu_step *step, int slot);
void mr_emu_step_blame(mr_emu_step *step, mr_kind_id fault);

/* Each applies the effect at hand. An overwrite or a take needs the kernel to have run. */
mr_status mr_emu_step_view(mr_emu_step *step, mr_error *err);
mr_status mr_emu_step_overwrite(mr_emu_step *step, mr_error *err);
mr_status mr_emu_step_take(mr_emu_step *step, mr_error *err);
mr_status mr_emu_step_place(mr_emu_step *step, mr_error *err);

/* MR_EFFECT_PASS: before the node's bodies run, and after. */
mr_status mr_emu_step_begin_pass(mr_emu_step *step, mr_error *err);
mr_status mr_emu_step_end_pass(mr_emu_step *step, mr_error *err);

/* Gives the values of a block's outputs, and does what the target does as the block ends. */
mr_status mr_emulator_return(mr_array *outputs, mr_emulator *emulator, const mr_block *block,
                             mr_error *err);

/* Runs a node that the target folds, the first time that it is reached. */
mr_status mr_emulator_fold(mr_emulator *emulator, const mr_node *node, mr_error *err);

/* Decides which tensors are to be made inside a Concat's result. A dry run must first find their
 * shapes, and which of them already alias an operand. */
bool mr_placement_needs_dry_run(const mr_emulator *emulator);
void mr_placement_plan(mr_emulator *emulator);

/* The part of a Concat's result in which `array` is to be made. Leaves *out alone if none. */
mr_status mr_placement_find(mr_live_tensor **out, mr_emulator *emulator, const mr_tensor *tensor,
                            const mr_array *array, mr_error *err);

/* If the tensor is now a part of a Concat's result, makes it share the result's write log. */
void mr_placement_join(const mr_emulator *emulator, const mr_tensor *tensor, mr_live_tensor *live);

#endif
