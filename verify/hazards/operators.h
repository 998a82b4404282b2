/* What the analysis knows of operators, whether or not the engine can run them. */
#ifndef MR_VERIFY_HAZARDS_OPERATORS_H
#define MR_VERIFY_HAZARDS_OPERATORS_H

#include "engine/op/op.h"

/* An answer that may depend on what is not known before a run. */
typedef enum mr_answer {
    MR_NO,
    MR_YES,
    MR_MAYBE
} mr_answer;

/* Fails, with a suggestion, on a bare name that neither ONNX nor the engine has. */
mr_status mr_operator_name_check(const char *name, mr_error *err);

/* Whether a name in a rule means this node. It is bare ("Relu"), has a domain
 * ("com.microsoft.Gelu"), or is a pattern ("aten.*_"). */
bool mr_operator_name_matches(const char *name, const mr_node *node, const char *format);

/* Whether, to make one position of a result, the node reads other positions of an operand. A
 * custom operator is taken at the word of the target that runs it in place. */
bool mr_operand_is_read_elsewhere(const mr_node *node, int slot, int result);

/* A tensor's shape. That of a sequence, or of an omitted tensor, is unknown. */
const mr_shape *mr_shape_of(const mr_tensor *tensor);
bool mr_tensor_is_empty(const mr_tensor *tensor);

/* How a result of a node compares with the tensor whose memory it is to take. */
typedef struct mr_fit {
    mr_answer same_shape;
    mr_answer same_type;
    mr_answer same_size; /* in bits */
    mr_answer has_room;
} mr_fit;

mr_fit mr_result_fit(const mr_node *node, int index, const mr_tensor *operand);

/* With `doubts`, these two take what rests on a declaration (see mr_assumed) to be unknown. */
mr_shape mr_shape_seen(const mr_tensor *tensor, bool doubts);
mr_fit mr_result_fit_seen(const mr_node *node, int index, const mr_tensor *operand, bool doubts);

bool mr_graph_rests_on_declarations(const mr_graph *graph);

#endif
