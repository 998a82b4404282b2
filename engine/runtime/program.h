/* A program is a graph made ready for inputs of certain shapes: constants folded, weights packed,
 * nodes turned into steps, and every tensor given a place.
 *
 * A place is a region of memory and strides within it. So a channels-last image, a transpose and
 * a slice of a Concat are all just places, and a step that cannot read one asks for a copy in the
 * form that it needs. Only sessions use this folder. */
#ifndef MR_ENGINE_RUNTIME_PROGRAM_H
#define MR_ENGINE_RUNTIME_PROGRAM_H

#include "engine/infer/inference.h"
#include "engine/kernels/gemm.h"
#include "engine/runtime/session.h"

typedef struct mr_program mr_program;
typedef struct mr_buffer mr_buffer;

typedef enum mr_buffer_kind {
    MR_BUFFER_ARENA,
    MR_BUFFER_BORROWED, /* an input or a constant */
    MR_BUFFER_HEAP,     /* allocated by the step that computes it, and freed after its last use */
    MR_BUFFER_OUTPUT    /* allocated before a run and handed to the caller after it */
} mr_buffer_kind;

struct mr_buffer {
    mr_buffer_kind kind;
    const mr_tensor *tensor; /* the one that it was made for */
    int64_t size_bytes;
    int first; /* steps of the tensor's block, or -1 before any has used it */
    int last;
    mr_array *holder; /* if not NULL, the array whose data is this region */
    char *data;       /* otherwise */
    mr_buffer *host;  /* the region whose memory this one takes over, in place; or NULL */
    mr_buffer *next;
    mr_buffer *next_released;
};

/* The layout means nothing for a tensor whose shape is not planned, which is always dense. */
typedef struct mr_view {
    mr_buffer *region;
    mr_layout layout;
} mr_view;

typedef enum mr_memory_format {
    MR_FORM_DENSE,
    MR_FORM_IMAGE /* axis 1 is the innermost, and pixels may have gaps between them */
} mr_memory_format;

/* Where a step finds something once memory has been given out. */
typedef struct mr_address {
    const mr_buffer *region;
    int64_t offset_bytes;
} mr_address;

typedef struct mr_step {
    const mr_node *node;
    const char *kernel;
    double flops;
    mr_status (*run)(void *work, mr_program *program, mr_error *err);
    void *work;
    mr_buffer *result;
    mr_buffer *reusable[2]; /* operands that `result` may overwrite if this is their last use */
    mr_buffer *released;    /* heap regions that end here */
} mr_step;

/* The steps of one block. */
typedef struct mr_routine {
    const mr_block *block;
    mr_step *steps;
    int count;
    mr_buffer *released; /* heap regions that last until its outputs have been taken */
} mr_routine;

/* What planning knows of a tensor, beside its value. */
typedef struct mr_tensor_plan {
    const mr_tensor *original; /* for the result of a Copy or Identity, which has no other facts */
    bool constant;             /* the same in every run of this program */
    bool pinned;               /* a constant that a step reads while it runs */
    bool returned;             /* an output, or watched */
    bool wants_image;          /* some reader would like MR_FORM_IMAGE */
    bool at_home;
    int readers_left;        /* reads by nodes of the main block that have not been lowered */
    const mr_node **readers; /* those nodes that were not folded, in order, once for each read */
    int reader_count;
    const mr_tensor *home; /* the result of a Concat in which it should be computed, or NULL */
    int64_t home_channel;
    mr_view *hall; /* the place of a result that is the home of others */
    mr_view *place;
    mr_view *copies[2];           /* by mr_memory_format */
    const mr_tensor *turned_from; /* the weight that it is the transpose of, if not yet computed */
    const mr_packed *packed[2];   /* as a right-hand matrix, and as a transposed one */
} mr_tensor_plan;

/* What a weight keeps from one plan to the next. */
typedef struct mr_kept_weight {
    mr_array loaded;
    const mr_packed *packed[2];
} mr_kept_weight;

struct mr_program {
    mr_runtime runtime; /* first, so that run_block finds the program */
    const mr_graph *graph;
    mr_session_options options;
    const mr_tensor **returned; /* the outputs, then the watched tensors */
    size_t returned_count;
    mr_kept_weight *weights; /* by tensor id */
    mr_arena lasting;        /* for the above */
    mr_arena packed;
    mr_arena scratch;
    int64_t heap_bytes; /* held outside the arenas */

    /* The rest belongs to one plan. */
    mr_arena keep;
    mr_arena staging; /* weights on their way to being packed */
    mr_inference inference;
    mr_array *values; /* by tensor id: what is planned, and in a run what plain steps work on */
    mr_tensor_plan *facts; /* by tensor id */
    bool *gone;            /* by position: folded, or a Copy or Identity */
    bool *done;            /* by position: gone, lowered, or part of an earlier step */
    mr_routine *routines;  /* by block id */
    mr_routine *routine;   /* the one being written */
    mr_buffer *regions;
    mr_address *results; /* of `returned` */
    mr_array arena;
    int64_t arena_bytes; /* those that the plan uses */
    mr_step_profile *profile;
};

/* The engine overwrites nothing that is still needed, so a Copy's result is simply its operand. */
static inline const mr_tensor *mr_original(const mr_program *program, const mr_tensor *tensor)
{
    const mr_tensor *original = program->facts[tensor->id].original;
    return original ? original : tensor;
}

static inline mr_array *mr_value(const mr_program *program, const mr_tensor *tensor)
{
    return &program->values[mr_original(program, tensor)->id];
}

static inline mr_tensor_plan *mr_plan_of(const mr_program *program, const mr_tensor *tensor)
{
    return &program->facts[mr_original(program, tensor)->id];
}

static inline void *mr_at(mr_address address)
{
    const mr_buffer *region = address.region;
    return (region->holder ? (char *)region->holder->data : region->data) + address.offset_bytes;
}

/* One array that the caller gives: an input, or a constant's replacement. */
typedef struct mr_given {
    const mr_tensor *tensor;
    mr_array array;
} mr_given;

/* plan.c */

/* Plans for arrays of these types and shapes. After a failure, there is no plan. */
mr_status mr_program_plan(mr_program *program, const mr_given *given, size_t count, mr_error *err);
void mr_program_forget_plan(mr_program *program);

/* Writes the routines of a node's bodies. */
mr_status mr_lower_bodies(mr_program *program, const mr_node *node, mr_error *err);

/* Opens a call on the program's values. */
mr_status mr_program_call(mr_call *call, mr_program *program, const mr_node *node, mr_arena *lists,
                          mr_error *err);

/* Whether the tensor is a dense array whose type and size are planned. */
bool mr_is_planned(const mr_program *program, const mr_tensor *tensor);

/* Appends a step to the current routine. It uses whatever was touched since the step before. */
mr_status mr_add_step(mr_program *program, const mr_step *step, mr_error *err);

/* run.c */

mr_status mr_program_run(mr_tensor_map *outputs, mr_program *program, const mr_given *given,
                         size_t count, mr_error *err);
mr_status mr_program_run_block(mr_array *outputs, mr_runtime *runtime, const mr_block *block,
                               const mr_array *inputs, mr_error *err);

/* constants.c */

/* Computes a node's results now if they are constant, and marks it as done. */
mr_status mr_fold_constants(mr_program *program, const mr_node *node, mr_error *err);

/* Brings the data of a constant, or of all a node's constant operands, into memory. */
mr_status mr_load_constant(mr_program *program, const mr_tensor *tensor, mr_error *err);
mr_status mr_load_operands(mr_program *program, const mr_node *node, mr_error *err);

/* Frees a constant's data if no node is left to read it and no step does. */
void mr_drop_if_unused(mr_program *program, const mr_tensor *tensor);

/* Notes that a node of the main block has been lowered, and drops the constants that only it
 * needed. */
mr_status mr_finish_reads(mr_program *program, const mr_node *node, mr_error *err);

/* Loads the constants that steps read, and drops all others. */
mr_status mr_settle_constants(mr_program *program, mr_error *err);

/* memory.c */

int64_t mr_held_bytes(const mr_array *array);

/* Fails if `bytes` more would pass the memory limit. MR_UNKNOWN is more than any limit. */
mr_status mr_check_room(const mr_program *program, int64_t bytes, const char *what, mr_error *err);

/* Tells the runtime and the arenas how much memory is left. */
void mr_share_room(mr_program *program);

/* Starts an empty arena on huge pages if the model's weights make that worth it. Page faults are
 * otherwise a third of a small model's first run. */
void mr_reserve(const mr_program *program, mr_arena *arena);

/* Makes the staging memory, whose pages have been faulted in, the scratch memory of the runs. */
void mr_retire_staging(mr_program *program);

/* Frees a value whose bytes count as heap_bytes. */
void mr_release(mr_program *program, mr_array *value);

/* Once all steps are written: decides what works in place, and lays out and allocates the arena. */
mr_status mr_plan_memory(mr_program *program, mr_error *err);

/* places.c. Functions that return a pointer give NULL when out of memory. */

/* A place in a new region, in the arena and without gaps. */
mr_view *mr_new_place(mr_program *program, const mr_tensor *tensor, mr_memory_format form);

/* The place of a tensor that holds its own data. */
mr_view *mr_held_place(mr_program *program, const mr_tensor *tensor, mr_buffer_kind kind);

/* Gives a result its place: its home if it is an image that has one, else a new one. */
mr_view *mr_place_result(mr_program *program, const mr_tensor *tensor, mr_memory_format form);

/* Where a tensor is. Asking for a constant's place pins it. */
mr_view *mr_place_of(mr_program *program, const mr_tensor *tensor);

/* Where a tensor is in that form, after a copy charged to `node` if need be. */
mr_status mr_place_in_form(mr_view **out, mr_program *program, const mr_node *node,
                           const mr_tensor *tensor, mr_memory_format form, mr_error *err);

/* Notes that the next step reads or writes a place. */
mr_address mr_touch(mr_program *program, const mr_view *place);

mr_layout mr_form_layout(const mr_shape *shape, mr_memory_format form);
bool mr_is_in_form(const mr_layout *layout, const mr_shape *shape, mr_memory_format form);

/* The axes from the outermost to the innermost. */
void mr_form_order(int *order, int rank, mr_memory_format form);
void mr_layout_order(int *order, const mr_layout *layout, const mr_shape *shape);

/* A layout without gaps, whose axes are in that order. */
mr_layout mr_ordered_layout(const mr_shape *shape, const int *order);

/* The one stride that steps through the axes `order[from, to)`, if there is one; `otherwise` if
 * those axes hold a single element. */
bool mr_single_stride(int64_t *stride, const mr_layout *layout, const mr_shape *shape,
                      const int *order, int from, int to, int64_t otherwise);

/* The elements from one pixel to the next, for a layout in MR_FORM_IMAGE. */
int64_t mr_pixel_stride(const mr_layout *layout, const mr_shape *shape);

/* copy.c */

/* Adds a step that copies the elements of `shape` between two places. */
mr_status mr_add_copy(mr_program *program, const mr_node *node, const mr_view *to,
                      const mr_view *from, const mr_shape *shape, mr_error *err);

/* The ways to lower a node. Each but the last is given a call whose operands and results are all
 * planned and not empty, and marks the node as done unless it has to decline. */

mr_status mr_lower_view(mr_program *program, const mr_call *call, mr_error *err);
mr_status mr_lower_concat(mr_program *program, const mr_call *call, mr_error *err);
mr_status mr_lower_product(mr_program *program, const mr_call *call, mr_error *err);
mr_status mr_lower_layer(mr_program *program, const mr_call *call, mr_error *err);
mr_status mr_lower_chain(mr_program *program, const mr_call *call, mr_error *err);
mr_status mr_lower_plain(mr_program *program, const mr_node *node, mr_error *err);

/* Looks ahead for the tensors that should be images, and for their homes in Concats. */
void mr_choose_forms(mr_program *program);

/* Whether operand 0 of the node is best read as an image. */
bool mr_reads_image(const mr_node *node);

#endif
