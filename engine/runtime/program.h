/* A program is a graph made ready for inputs of certain shapes: constants folded, weights packed,
 * nodes lowered to steps, and every tensor given a view.
 *
 * A view is a buffer and strides within it. So an NHWC tensor, a transpose and a slice of a Concat
 * are all just views, and a step that cannot read one asks for a copy in the memory format that it
 * needs. Only sessions use this header. */
#ifndef MR_ENGINE_RUNTIME_PROGRAM_H
#define MR_ENGINE_RUNTIME_PROGRAM_H

#include "engine/infer/inference.h"
#include "engine/kernels/gemm.h"
#include "engine/op/lowering.h"
#include "engine/runtime/session.h"

typedef struct mr_program mr_program;
typedef struct mr_buffer mr_buffer;
typedef struct mr_block_plan mr_block_plan;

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
    mr_block_plan *block_plan; /* the one that made it */
    int first;                 /* steps of that block, or -1 before any has used it */
    int last;
    mr_array *holder;           /* the array whose data it is, or is part of */
    int64_t offset_bytes;       /* within that */
    mr_buffer *in_place_parent; /* whose memory this one takes over; or NULL */
    mr_buffer *next;
    mr_buffer *next_released;
};

/* The layout means nothing for a tensor whose shape is not planned, which is always dense. */
typedef struct mr_view {
    mr_buffer *buffer;
    mr_layout layout;
} mr_view;

typedef enum mr_memory_format {
    MR_ROW_MAJOR,
    MR_NHWC /* channels last: axis 1 is the innermost, and pixels may have gaps between them */
} mr_memory_format;

/* Where a step finds its data once the arena is allocated. */
typedef struct mr_address {
    mr_buffer *buffer;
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
    mr_buffer *released;    /* heap buffers that end here */
} mr_step;

/* The steps of one block. */
struct mr_block_plan {
    const mr_block *block;
    mr_step *steps;
    int count;
    bool open; /* it is being written, or a body in it is */
    mr_buffer *buffers;
    mr_buffer *released;     /* heap buffers that last until its outputs have been taken */
    const mr_array **inputs; /* what the steps rely on of each; NULL for nothing */
    const mr_tensor *const *returned;
    size_t returned_count;
    mr_address *results; /* of `returned` */
    mr_array *arena;     /* shared by all blocks of its depth, of which one runs at a time */
    int64_t arena_bytes;
};

/* What a weight keeps from one plan to the next, and any other constant within a plan. */
typedef struct mr_cached_weight {
    mr_array loaded;
    const mr_packed *packed[2]; /* as a right-hand matrix, and as a transposed one */
} mr_cached_weight;

/* What planning knows of a tensor, beside its value. */
typedef struct mr_tensor_plan {
    const mr_tensor *original; /* the operand, if this is the result of an eliminated copy */
    bool constant;             /* the same in every run of this program */
    bool pinned;               /* a constant that a step reads while it runs */
    bool returned;             /* an output of some block, or watched */
    bool wants_nhwc;           /* some reader would like MR_NHWC */
    bool in_concat;            /* its data is in its concat parent */
    int readers_left;          /* reads by nodes that are not yet lowered */
    const mr_node **readers;   /* those not folded, in order, once for each read */
    int reader_count;
    const mr_tensor *concat_parent; /* the Concat result to compute it in, or NULL */
    int64_t concat_channel;
    mr_view *concat_view; /* of the whole result, if it is a concat parent */
    mr_view *view;
    mr_view *copies[2];               /* by mr_memory_format */
    struct mr_lookup *lookup;         /* if it is a table of some codes (quantised.h) */
    bool deferred;                    /* a dequantised constant, computed only on demand */
    const mr_tensor *transposed_from; /* the weight, if it is a lazily transposed one */
    const mr_tensor *transposed_as;   /* the other way round */
    bool widened;                     /* a float16 weight as float32, computed only on demand */
    const mr_tensor *widened_as;      /* that tensor, for the weight */
    mr_cached_weight cached;          /* unless it is a weight of the file */
} mr_tensor_plan;

struct mr_program {
    mr_runtime runtime; /* first, so that run_block finds the program */
    const mr_graph *source;
    const mr_graph *graph; /* the source, or while there is a plan perhaps `expanded` */
    mr_session_options options;
    const mr_tensor **returned; /* the outputs, then the watched tensors */
    size_t returned_count;
    mr_cached_weight *weights; /* by tensor id */
    mr_arena session_arena;    /* for the above */
    mr_arena packed;
    mr_arena scratch;
    int64_t heap_bytes; /* held outside the arenas */

    /* The rest belongs to one plan. */
    mr_arena plan_arena;
    mr_arena staging; /* weights on their way to being packed */
    mr_graph *expanded;
    mr_inference inference;
    bool folding;                 /* the bodies being lowered will run once, during planning */
    mr_array *values;             /* by tensor id: planned types, and in a run plain steps' data */
    mr_tensor_plan *tensor_plans; /* by tensor id */
    bool *eliminated;             /* by position: folded, or a copy that changes nothing */
    bool *done;                   /* by position: eliminated, lowered, or part of an earlier step */
    mr_block_plan *block_plans;   /* by block id */
    mr_block_plan *current;       /* the one being written */
    mr_array *arenas;             /* by the depth of a block */
    mr_step_profile *profile;
};

/* The engine overwrites nothing that is still needed, so a Copy's result is simply its operand. */
static inline const mr_tensor *mr_original(const mr_program *program, const mr_tensor *tensor)
{
    const mr_tensor *original = program->tensor_plans[tensor->id].original;
    return original ? original : tensor;
}

static inline mr_array *mr_value(const mr_program *program, const mr_tensor *tensor)
{
    return &program->values[mr_original(program, tensor)->id];
}

static inline mr_tensor_plan *mr_plan_of(const mr_program *program, const mr_tensor *tensor)
{
    return &program->tensor_plans[mr_original(program, tensor)->id];
}

static inline bool mr_is_file_weight(const mr_program *program, const mr_tensor *tensor)
{
    return tensor->id < program->source->tensor_count &&
           program->source->tensors[tensor->id]->role == MR_ROLE_CONSTANT;
}

static inline mr_cached_weight *mr_cache_of(const mr_program *program, const mr_tensor *tensor)
{
    return mr_is_file_weight(program, tensor) ? &program->weights[tensor->id]
                                              : &mr_plan_of(program, tensor)->cached;
}

/* The buffer that owns the memory of one which may work in place. */
static inline mr_buffer *mr_buffer_root(mr_buffer *buffer)
{
    return buffer->in_place_parent ? buffer->in_place_parent : buffer;
}

static inline void *mr_at(mr_address address)
{
    const mr_buffer *buffer = address.buffer;
    return (char *)buffer->holder->data + buffer->offset_bytes + address.offset_bytes;
}

/* One array that the caller feeds: an input, or a constant's replacement. */
typedef struct mr_feed {
    const mr_tensor *tensor;
    mr_array array;
} mr_feed;

/* plan.c */

/* Plans for arrays of these types and shapes. After a failure, there is no plan. */
mr_status mr_program_plan(mr_program *program, const mr_feed *feeds, size_t count, mr_error *err);
void mr_program_forget_plan(mr_program *program);

/* Lowers the bodies of a node. */
mr_status mr_lower_bodies(mr_program *program, const mr_node *node, mr_error *err);

/* Opens a call on the program's values. */
mr_status mr_program_call(mr_call *call, mr_program *program, const mr_node *node, mr_arena *lists,
                          mr_error *err);

/* Whether the node is a transpose with a planned result, and if so its permutation. */
bool mr_is_transpose(mr_axes *order, mr_program *program, const mr_node *node);

/* Whether the tensor is a dense array whose type and size are planned. */
bool mr_is_planned(const mr_program *program, const mr_tensor *tensor);

/* Whether a node's operands and results are all planned, and the first of each is not empty. */
bool mr_can_be_tuned(const mr_program *program, const mr_node *node);

/* Appends a step to the current block. Its buffers are those given to mr_use_view since the step
 * before. */
mr_status mr_add_step(mr_program *program, const mr_step *step, mr_error *err);

/* run.c */

mr_status mr_program_run(mr_tensor_map *outputs, mr_program *program, const mr_feed *feeds,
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

/* Notes that a node has been lowered, and drops the constants that only it
 * needed. */
mr_status mr_finish_reads(mr_program *program, const mr_node *node, mr_error *err);

/* Loads the constants that steps read, and drops all others. */
mr_status mr_settle_constants(mr_program *program, mr_error *err);

/* memory.c */

int64_t mr_held_bytes(const mr_array *array);

/* Fails if `bytes` more would pass the memory limit. MR_UNKNOWN is more than any limit. */
mr_status mr_check_memory(const mr_program *program, int64_t bytes, const char *what,
                          mr_error *err);

/* What the program holds from earlier runs, which the budget of the next one starts with. */
int64_t mr_program_held_bytes(const mr_program *program);

/* Starts an empty arena on huge pages if the model's weights make that worth it. Page faults are
 * otherwise a third of a small model's first run. */
void mr_reserve_huge_pages(const mr_program *program, mr_arena *arena);

/* Makes the staging memory, whose pages have been faulted in, the scratch memory of the runs. */
void mr_staging_to_scratch(mr_program *program);

/* Frees a value whose bytes count as heap_bytes. */
void mr_release(mr_program *program, mr_array *value);

/* Once a block's steps are written: decides what works in place, and lays out its arena. */
mr_status mr_plan_memory(mr_program *program, mr_block_plan *block_plan, mr_error *err);

/* Gives a block its arena, unless it has it. A body asks only when it runs, since it may never. */
mr_status mr_allocate_arena(mr_program *program, const mr_block_plan *block_plan, mr_error *err);

/* views.c. Functions that return a pointer give NULL when out of memory. */

/* A view without gaps of a new buffer in the arena. */
mr_view *mr_new_view(mr_program *program, const mr_tensor *tensor, mr_memory_format format);

/* The view of a tensor whose array holds its own data. */
mr_view *mr_held_view(mr_program *program, const mr_tensor *tensor, mr_buffer_kind kind);

/* Gives a result its view: in NHWC a slice of its concat parent, if it has one; else a new one. */
mr_view *mr_result_view(mr_program *program, const mr_tensor *tensor, mr_memory_format format);

/* A tensor's view. Asking for a constant's pins it. */
mr_view *mr_view_of(mr_program *program, const mr_tensor *tensor);

/* A view of the tensor in that format, after a copy charged to `node` if need be. */
mr_status mr_view_in_format(mr_view **out, mr_program *program, const mr_node *node,
                            const mr_tensor *tensor, mr_memory_format format, mr_error *err);

/* Notes that the next step reads or writes a view, which extends its buffer's lifetime. */
mr_address mr_use_view(mr_program *program, const mr_view *view);

/* The layout of a shape in a format, without gaps. */
mr_layout mr_format_layout(const mr_shape *shape, mr_memory_format format);

/* Whether a tensor has a view in NHWC that is not row-major as well. */
bool mr_is_only_nhwc(const mr_program *program, const mr_tensor *tensor);

/* The axes from the outermost to the innermost. */
void mr_format_order(int *order, int rank, mr_memory_format format);

/* The elements from one pixel to the next; 0 if the layout is not NHWC. */
int64_t mr_pixel_stride(const mr_layout *layout, const mr_shape *shape);

/* copy.c */

/* Adds a step that copies the elements of `shape` between two views. */
mr_status mr_add_copy(mr_program *program, const mr_node *node, const mr_view *to,
                      const mr_view *from, const mr_shape *shape, mr_error *err);

/* The ways to lower a node. Each but the last is given a call whose operands and results are all
 * planned and not empty, and marks the node as done unless it has to decline. */

mr_status mr_lower_view(mr_program *program, const mr_call *call, mr_error *err);
mr_status mr_lower_embedding(mr_program *program, const mr_call *call, mr_error *err);
mr_status mr_lower_concat(mr_program *program, const mr_call *call, mr_error *err);
mr_status mr_lower_product(mr_program *program, const mr_call *call, mr_error *err);
mr_status mr_lower_layer(mr_program *program, const mr_call *call, mr_error *err);
mr_status mr_lower_elementwise(mr_program *program, const mr_call *call, mr_error *err);
mr_status mr_lower_plain(mr_program *program, const mr_node *node, mr_error *err);

/* Sees every node before those do. If it declines, all the node's operands are in memory. */
mr_status mr_lower_integer(mr_program *program, const mr_node *node, mr_error *err);

/* Whether the call's one result is operand 0 in another shape. */
bool mr_only_reshapes(const mr_call *call);

/* Decides, from the last node back, which tensors want NHWC and which have a concat parent. */
void mr_choose_formats(mr_program *program);

#endif
