/* The tables of a .pte file, with every index checked. Functions fail as those of flat.h do. */
#ifndef MR_IMPORT_PTE_PROGRAM_H
#define MR_IMPORT_PTE_PROGRAM_H

#include "engine/graph/array.h"
#include "import/common/flat.h"

/* Positions in the header. Those after the identifier are there only if the file has segments. */
enum {
    MR_PTE_IDENTIFIER_AT = 4,
    MR_PTE_EXTENSION_AT = 8,
    MR_PTE_EXTENSION_SIZE_AT = 12,
    MR_PTE_TABLES_END_AT = 16,
    MR_PTE_SEGMENTS_AT = 24
};

/* No offset or size is larger, so that sums of a few cannot overflow. */
#define MR_PTE_MAX_BYTES (INT64_C(1) << 48)

/* The numbers of these two are the file's. */
typedef enum mr_pte_tag {
    MR_PTE_NONE = 1,
    MR_PTE_INT,
    MR_PTE_BOOL,
    MR_PTE_REAL,
    MR_PTE_TENSOR,
    MR_PTE_STRING,
    MR_PTE_INTS,
    MR_PTE_REALS,
    MR_PTE_BOOLS,
    MR_PTE_TENSORS,
    MR_PTE_OPTIONAL_TENSORS
} mr_pte_tag;

typedef enum mr_pte_action {
    MR_PTE_KERNEL = 1,
    MR_PTE_DELEGATE,
    MR_PTE_MOVE,
    MR_PTE_JUMP_IF_FALSE,
    MR_PTE_FREE
} mr_pte_action;

typedef struct mr_pte_indices {
    int *items;
    int count;
} mr_pte_indices;

typedef struct mr_pte_place {
    int arena; /* counted from 1; 0 if the tensor is not planned */
    int64_t offset;
    int64_t field; /* the position of the field that refers to it */
} mr_pte_place;

typedef struct mr_pte_tensor {
    mr_array type;
    int64_t size_bytes;
    bool dynamic;               /* the sizes are upper bounds */
    uint8_t order[MR_MAX_RANK]; /* of the axes in memory, outermost first */
    mr_pte_place place;
    int64_t data_at; /* of a constant or of the initial value of state; 0 if there is none */
    bool external;   /* its data are in a .ptd file */
    const char *name;
} mr_pte_tensor;

typedef struct mr_pte_value {
    mr_pte_tag tag;
    int64_t table;
    mr_pte_tensor *tensor; /* NULL unless it is one */
    mr_pte_indices list;   /* of a list of integers or of tensors, where -1 is None */
} mr_pte_value;

typedef struct mr_pte_instruction {
    mr_pte_action action;
    const char *name;     /* "aten::add", or a delegate's back end */
    const char *overload; /* "out", or "" */
    /* A kernel's end with what it returns. A move has its source and target, and a jump its
     * condition. */
    mr_pte_indices arguments;
    int destination;       /* of a jump */
    mr_pte_tensor *spaces; /* the scratch memory of a delegate */
    int space_count;
    int64_t frames; /* the table of its stack trace, or 0 */
} mr_pte_instruction;

typedef struct mr_pte_method {
    const char *name;
    mr_pte_value *values;
    int value_count;
    mr_pte_indices inputs;
    mr_pte_indices outputs;
    mr_pte_instruction *instructions;
    int instruction_count;
    mr_flat_vector arenas; /* sizes of 8 bytes each; the first stands for no arena */
} mr_pte_method;

typedef struct mr_pte_program {
    mr_flat flat;
    mr_arena arena;
    int64_t root;
    int64_t tables_end;
    int64_t segments_at; /* 0 if there are none */
    bool extended;       /* the header holds those two */
    mr_flat_vector methods;
} mr_pte_program;

/* Free the program's arena whether or not this succeeds. */
mr_status mr_pte_open(mr_pte_program *out, mr_stream *stream, mr_error *err);

const char *mr_pte_method_name(mr_pte_program *program, int64_t index);
mr_status mr_pte_read_method(mr_pte_method *out, mr_pte_program *program, int64_t index);

/* MR_DTYPE_UNKNOWN for a code that the format lacks. */
mr_dtype mr_pte_dtype(int64_t code);

/* The contents of a value of the matching tag. A boolean is an integer too. */
int64_t mr_pte_integer(mr_pte_program *program, const mr_pte_value *value);
double mr_pte_real(mr_pte_program *program, const mr_pte_value *value);

/* The innermost line of Python outside PyTorch, as "model.py:13", and its text. False if the file
 * has none. */
bool mr_pte_source(const char **source, const char **code, mr_pte_program *program,
                   const mr_pte_instruction *instruction);

static inline bool mr_pte_is_scalar(const mr_pte_value *value)
{
    return value->tag == MR_PTE_INT || value->tag == MR_PTE_BOOL || value->tag == MR_PTE_REAL;
}

static inline bool mr_pte_is_tensor_list(const mr_pte_value *value)
{
    return value->tag == MR_PTE_TENSORS || value->tag == MR_PTE_OPTIONAL_TENSORS;
}

#endif
