/* Lowering the nodes that read or write 8-bit codes.
 *
 * An element-wise function of one tensor of codes has only 256 values. So such a node gets no step:
 * its own kernel is run on all 256 while planning, and its result becomes a lookup, which is a view
 * of the codes and a table. Further such nodes, and views, give further lookups of the same codes.
 * A step fills a lookup's tensor only when some other node needs it in memory. That is how the
 * DequantizeLinear and QuantizeLinear around a node go away without changing a bit. */
#ifndef MR_ENGINE_RUNTIME_QUANTISED_H
#define MR_ENGINE_RUNTIME_QUANTISED_H

#include "engine/layers/integer.h"
#include "engine/runtime/program.h"

enum {
    MR_CODE_COUNT = 256
};

typedef struct mr_lookup {
    mr_view codes;
    mr_dtype code_dtype;
    mr_array table; /* float32 or of one byte, with an entry for each byte */
    /* If its scale is not 0, the table is (code - zero) * scale. */
    mr_quantiser linear;
} mr_lookup;

/* lower_lookups.c */

/* Each of these two marks the node as done unless it has to decline. */
mr_status mr_lower_lookup(mr_program *program, const mr_call *call, const mr_integer_form *form,
                          mr_error *err);
mr_status mr_lower_lookup_concat(mr_program *program, const mr_call *call,
                                 const mr_integer_form *form, mr_error *err);

/* Makes a result a lookup, or fills it at once if it cannot wait. */
mr_status mr_set_lookup(mr_program *program, const mr_tensor *tensor, const mr_lookup *lookup,
                        mr_error *err);

/* Gives a tensor that is only a lookup its view, and a step if that takes one. */
mr_status mr_fill_lookup(mr_program *program, const mr_tensor *tensor, mr_error *err);

/* lower_integer.c */

/* Opens a call on the one reader of a node's result, if a step that stands at the node may take
 * that over: nothing else needs the result, and the reader has one result of the same shape. */
bool mr_sole_reader(mr_call *out, mr_program *program, const mr_node *node);

/* A view without gaps of a new buffer for codes, one for each element of `tensor`. `like` is a view
 * of the codes that they are made from. NULL when out of memory. */
mr_view *mr_new_codes(mr_program *program, const mr_tensor *tensor, const mr_view *like,
                      mr_memory_format format);

/* code_steps.c. Operands' layouts are of `shape`, the result's. */

/* Gives a result a new view whose axes are in the order of another's. NULL when out of memory. */
mr_view *mr_result_like(mr_program *program, const mr_tensor *tensor, const mr_view *like);

/* Whether a table gives each code back. */
bool mr_lookup_is_identity(const mr_lookup *lookup);

mr_status mr_add_lookup(mr_program *program, const mr_node *node, const mr_view *y,
                        const mr_lookup *x, const mr_shape *shape, mr_error *err);

/* y = table[256 * a + b], where the table lasts as long as the plan. */
mr_status mr_add_pair_lookup(mr_program *program, const mr_node *node, const mr_view *y,
                             const mr_view operands[2], const uint8_t *table, const mr_shape *shape,
                             mr_error *err);

/* From float32, by the form's quantiser or by one that is worked out in each run. */
mr_status mr_lower_quantise(mr_program *program, const mr_call *call, const mr_integer_form *form,
                            mr_error *err);

#endif
