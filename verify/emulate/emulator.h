/* The emulated runtime. machine.c walks the graph, and turn.c, view.c, overwrite.c and place.c do
 * to memory what each effect says. Every run keeps the ledgers of track.h. */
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
    /* Every tensor keeps its data apart, so that damage is only entered in the ledgers. The
     * outputs are then what the graph means, and no damage hides another by stopping the run. */
    bool harmless;
    const mr_node *focus;
    bool focus_first;       /* it runs as soon as the edges allow */
    mr_branching branching; /* if forced, an If still takes the branch that holds the focus */
    const bool *spared;     /* by position: nodes but the focus that do no damage; or NULL */
} mr_scenario;

/* Where in the result of a copy-free Concat a tensor is to be made. */
typedef struct mr_reservation {
    const mr_node *concat; /* NULL for nowhere */
    int slot;
    int64_t start; /* along the axis */
} mr_reservation;

/* What the machine has for one tensor. */
typedef struct mr_tensor_state {
    mr_held *held;
    int use_count; /* by the nodes and outputs of its own block */
    int uses_left;
    bool watched;
    bool copied; /* for the nodes that have it as a private operand */
    mr_array as_made;
    mr_array weight; /* of a constant; never changed */
    mr_shape shape;  /* as inferred, or as the rehearsal saw it */
    bool shares;     /* in the rehearsal, it lived in an operand's memory */
    mr_reservation place;
} mr_tensor_state;

typedef struct mr_machine {
    mr_runtime runtime; /* first, so that run_block can find the machine */
    const mr_emulation *emulation;
    mr_scenario scenario;
    bool rehearsing; /* nothing is placed yet: the run is only to plan that */
    const mr_tensor_map *inputs;
    mr_tensor_state *tensors; /* by id */
    mr_faults *faults;        /* of the last run, by position */
    bool *early;              /* by position: the nodes that run before the others of their block */
    mr_array *main_inputs;
    mr_array *main_outputs;
    mr_arena arena;
} mr_machine;

/* Both arguments must outlive the machine. Close it even if this fails. */
mr_status mr_machine_open(mr_machine *machine, const mr_emulation *emulation,
                          const mr_tensor_map *inputs, mr_error *err);
void mr_machine_close(mr_machine *machine);

/* Runs with sound constants, and if that damages one, once more. `outputs` and `faults` are then
 * those of the second run and of both. `outputs` is empty on entry. */
mr_status mr_machine_run(mr_tensor_map *outputs, mr_machine *machine, const mr_scenario *scenario,
                         mr_error *err);

/* The faults of all nodes in the last run. */
mr_faults mr_machine_faults(const mr_machine *machine);

/* Whether the present scenario keeps the node from doing damage. */
bool mr_machine_spares(const mr_machine *machine, const mr_node *node);

/* Where a tensor is held. A constant is loaded when it is first asked for. */
mr_status mr_machine_find(mr_held **out, mr_machine *machine, const mr_tensor *tensor,
                          mr_error *err);

/* One node while it runs. Each list has an entry for each operand or result. */
typedef struct mr_turn {
    mr_machine *machine;
    const mr_node *node;
    const mr_op *op;
    mr_effect effect;
    mr_held **operands;
    mr_array *values; /* of the operands, once they are read */
    const mr_array **in;
    mr_array *out;
    mr_held **results; /* those left NULL get a buffer of their own, from `out` */
} mr_turn;

/* Runs a node and leaves each result in its tensor's state. */
mr_status mr_turn_run(mr_machine *machine, const mr_node *node, mr_error *err);

/* Enters a use of an operand in the ledgers; without `data`, of its shape alone. */
void mr_turn_use(mr_turn *turn, int slot, bool data);
void mr_turn_use_all_but(mr_turn *turn, int except);

/* Whether the operator reads more of an operand than its shape. */
bool mr_turn_reads_data(const mr_turn *turn, int slot);

/* Reads into `in` those operands that are not yet there. */
mr_status mr_turn_read(mr_turn *turn, mr_error *err);

/* Reads them and runs the kernel into `out`. */
mr_status mr_turn_evaluate(mr_turn *turn, mr_error *err);

/* Frees `values` and `out`, so that the kernel can be run on something else. */
void mr_turn_forget(mr_turn *turn);

/* Makes `held` a result and puts that entry of `out` into it. */
mr_status mr_turn_settle(mr_turn *turn, int slot, mr_held *held, mr_error *err);

bool mr_turn_is_private(const mr_turn *turn, int slot);
void mr_turn_blame(mr_turn *turn, mr_fault fault);

mr_status mr_turn_view(mr_turn *turn, mr_error *err);
mr_status mr_turn_overwrite(mr_turn *turn, mr_error *err);
mr_status mr_turn_take(mr_turn *turn, mr_error *err);
mr_status mr_turn_place(mr_turn *turn, mr_error *err);

/* Decides which tensors are to be made inside a Concat's result. If any are asked for, a rehearsal
 * must first show their shapes, and which have an address already. */
bool mr_places_need_rehearsal(const mr_machine *machine);
void mr_places_plan(mr_machine *machine);

/* The part of a Concat's result in which `array` is to be made. Leaves *out alone if none. */
mr_status mr_places_find(mr_held **out, mr_machine *machine, const mr_tensor *tensor,
                         const mr_array *array, mr_error *err);

/* If the tensor is now a part of a Concat's result, makes it share that one's ledger. */
void mr_places_join(const mr_machine *machine, const mr_tensor *tensor, mr_held *held);

#endif
