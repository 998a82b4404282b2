/* What the parts of the recipe compiler share. Failures are remembered by the document. */
#ifndef MR_IMPORT_TFLITE_RECIPE_COMPILER_H
#define MR_IMPORT_TFLITE_RECIPE_COMPILER_H

#include "base/map.h"
#include "import/tflite/build.h"
#include "import/tflite/recipe/fields.h"

typedef struct mr_recipe_compiler {
    mr_document document;
    mr_flat_builder builder;
    int64_t next_buffer; /* the reference that the next constant's buffer is to fill in */
    int64_t buffer_count;
    int64_t constant_bytes;
    mr_tfl_code_entry *codes;
    int64_t code_count;
    mr_map code_indices;
} mr_recipe_compiler;

/* Each adds a table, to which the reference at `from` leads. */
void mr_recipe_add_operand(mr_recipe_compiler *compiler, int64_t from, const mr_field *operand);
void mr_recipe_add_operation(mr_recipe_compiler *compiler, int64_t from, const mr_field *operation,
                             const mr_map *operands);

/* Adds the list of the operands that a message's fields of this name refer to. `operands` has
 * their indices, as int64_t. Only an operation may leave one out, by naming "". */
void mr_recipe_add_indices(mr_recipe_compiler *compiler, int64_t from, const mr_field *message,
                           const char *name, const mr_map *operands);

/* Adds a message's fields of this name as a list of int32 that are at least `least`. */
void mr_recipe_add_ints(mr_recipe_compiler *compiler, int64_t from, const mr_field *message,
                        const char *name, int64_t least);

#endif
