/* Making a graph and a plan of a program.
 *
 * A program's values are variables, and a graph's tensors are defined once. So the reader follows
 * the instructions, and keeps for each value the tensor that it stands for at that point.
 *
 * Failures are remembered in the program's FlatBuffer reader. After one, functions that give a
 * pointer give NULL, and all of them accept NULL for a tensor or a node. */
#ifndef MR_IMPORT_PTE_READER_H
#define MR_IMPORT_PTE_READER_H

#include "import/common/format.h"
#include "import/pte/program.h"

/* Of delegates, and of kernels whose arguments are not known by name. */
#define MR_PTE_DOMAIN "executorch"

typedef struct mr_pte_variable {
    mr_tensor *tensor; /* NULL until it is defined, and for a scalar that has its stored value */
    int definitions;   /* so far, which tells the names of its tensors apart */
    int last_mention;  /* the last instruction to name it; the outputs count as one more */
    bool computed;     /* some kernel returns it, or it is the target of a move */
    bool on_demand;    /* `tensor` was made for a use, and not by an instruction */
    mr_tensor *branch_ends[2]; /* while two branches are joined: `tensor` at the end of each */
} mr_pte_variable;

typedef struct mr_pte_binding {
    int index; /* of a value */
    mr_tensor *tensor;
} mr_pte_binding;

typedef struct mr_pte_bindings {
    mr_pte_binding *items;
    size_t count;
} mr_pte_bindings;

/* What is known of each tensor of the graph. */
typedef struct mr_pte_facts {
    int entry;   /* in the plan, or -1 */
    int storage; /* the id of the tensor that was given its bytes; -1 if that is one of several */
    bool read;   /* itself or through a view */
    const mr_tensor *lasting; /* of state: its newest version */
    mr_pte_place place;       /* in the file */
    int64_t size_at;          /* the position of its arena's size */
} mr_pte_facts;

typedef struct mr_pte_state {
    const mr_tensor *initial;
    const char *name; /* in the Python, or "" */
} mr_pte_state;

typedef struct mr_pte_reader {
    mr_pte_program program;
    mr_graph *graph;
    mr_plan *plan;
    mr_pte_facts *facts; /* by tensor id */
    mr_pte_state *states;
    size_t state_count;
    int64_t zero_bytes;         /* of the state that starts so */
    const mr_tensor *unread;    /* a result that leaves in doubt what some view shows */
    bool has_copy_free_kernels; /* which take their operands to be in place already */
    bool has_xnnpack;

    /* Of the method at hand. */
    mr_pte_method method;
    mr_pte_variable *variables;
    mr_pte_bindings undo; /* what variables were before, to be restored at the end of a body */
    mr_map occupants;     /* for each range of bytes, the tensors that have been there */
    int first_arena;      /* in the plan */
    int newest;           /* the highest value that a call has named */
    int at;               /* the instruction */
    int depth;            /* of bodies */
    int *loop_ends;       /* by instruction: the jump back to it, or 0 */
    mr_block *entry;
    mr_block *block;
    mr_pte_bindings rows; /* what the loop at hand adds to its results in each round */
} mr_pte_reader;

/* read.c */

/* Fills an empty graph and an empty plan. Free the program's arena whether or not it succeeds. */
mr_status mr_pte_read(mr_pte_reader *r, mr_graph *graph, mr_plan *plan, mr_stream *stream,
                      mr_error *err);

/* Whether no method is seen to write to it. */
bool mr_pte_is_unwritten(const mr_pte_reader *r, const mr_pte_state *state);

/* variables.c */

static inline bool mr_pte_ok(const mr_pte_reader *r)
{
    return r->program.flat.status == MR_OK;
}

/* Fails for want of memory unless `done`. Returns whether the reader is still sound. */
bool mr_pte_check(mr_pte_reader *r, bool done);

/* A node of the block at hand, with copies of these operands. Its results are still NULL. */
mr_node *mr_pte_node(mr_pte_reader *r, const char *domain, const char *op,
                     mr_tensor *const *operands, int count, int result_count);

/* The same for an ATen node that the file lacks, which makes `result`. `self` may be NULL. */
mr_node *mr_pte_added_node(mr_pte_reader *r, const char *op, mr_tensor *self, mr_tensor *result);
mr_node *mr_pte_view_node(mr_pte_reader *r, mr_tensor *base, mr_tensor *view);

/* A tensor in the block at hand. `type` may be NULL. */
mr_tensor *mr_pte_tensor_named(mr_pte_reader *r, const char *name, const mr_array *type);

/* A further tensor for a value, with its name and type. It is not yet bound to the value. */
mr_tensor *mr_pte_new(mr_pte_reader *r, int index);
void mr_pte_bind(mr_pte_reader *r, int index, mr_tensor *tensor);
void mr_pte_append(mr_pte_reader *r, mr_pte_bindings *list, int index, mr_tensor *tensor);

/* Adds a tensor to the plan. `stored` gives its size and place; NULL leaves it without any. */
void mr_pte_plan(mr_pte_reader *r, mr_tensor *tensor, const mr_pte_tensor *stored,
                 mr_plan_entry entry);

/* Notes that a view with the place of this value, if it is numbered above `since`, shows its
 * present tensor. */
void mr_pte_occupy(mr_pte_reader *r, int index, int since);

/* The value that a view without an instruction would show, or -1. */
int mr_pte_base_of(mr_pte_reader *r, int index, mr_tensor **tensor);

/* Defines a value with the data that the file has for it, or else with zeros. */
mr_tensor *mr_pte_stored(mr_pte_reader *r, int index);

/* The tensor that a tensor or scalar value stands for now, which is made if need be. */
mr_tensor *mr_pte_use(mr_pte_reader *r, int index);

/* calls.c */

/* Whether it writes to its first argument, as add_ does. */
bool mr_pte_is_in_place(const mr_pte_instruction *call);
bool mr_pte_is_kernel(const mr_pte_instruction *call, const char *name);

/* The values that a kernel returns. They may point into the instruction. */
mr_pte_indices mr_pte_returned(const mr_pte_method *method, const mr_pte_instruction *call);

void mr_pte_read_kernel(mr_pte_reader *r, const mr_pte_instruction *call);
void mr_pte_read_delegate(mr_pte_reader *r, const mr_pte_instruction *call);

/* arguments.c */

/* A node for the instruction at hand, whose first `count` arguments become its operands and
 * attributes. `out`, unless it is NULL, is a last operand. */
mr_node *mr_pte_call_node(mr_pte_reader *r, const mr_pte_instruction *call, int count,
                          mr_tensor *out, int result_count);

/* control.c */

void mr_pte_read_instructions(mr_pte_reader *r, int from, int to);

/* unread.c: for the entries of the plan from this one on, once their method has been read. */

void mr_pte_explain_unread(mr_pte_reader *r, size_t first_entry);

/* signatures.c */

typedef struct mr_pte_signature {
    const char *kernel;    /* with its overload; ATen's have no namespace */
    const char *op;        /* of the engine, after its domain and a space unless that is aten */
    const char *arguments; /* their names with spaces between, but for those that take results */
} mr_pte_signature;

/* For an in-place kernel, that of the plain form. NULL if it is not known. */
const mr_pte_signature *mr_pte_signature_of(const mr_pte_instruction *call);

/* plan.c: see mr_format. */

mr_status mr_pte_embedded_plan(mr_plan *out, const mr_graph *graph, const mr_source *source,
                               mr_error *err);
mr_status mr_pte_gaps(mr_gaps *out, const mr_graph *graph, const mr_source *source, mr_error *err);

/* Reads the file again, and gives the plan the tensors of `graph` and the offsets that they have
 * been moved to. The plan has no origin if the graph is no longer the file's. The facts are by the
 * `span.offset` of those tensors. Close it whether or not this succeeds. */
mr_status mr_pte_read_plan(mr_pte_reader *r, mr_plan *out, const mr_graph *graph,
                           const mr_source *source, mr_error *err);
void mr_pte_close_plan(mr_pte_reader *r);

/* write.c */

mr_status mr_pte_write(const char *path, const mr_graph *graph, const mr_source *source,
                       mr_error *err);

#endif
