/* A cheap pass over the nodes and tensors of a message, however deep they lie, that builds
 * nothing. It refuses what is past the limits on nodes and nesting. */
#ifndef MR_IMPORT_ONNX_SURVEY_H
#define MR_IMPORT_ONNX_SURVEY_H

#include "import/onnx/wire.h"

typedef enum mr_onnx_part {
    MR_ONNX_MODEL,
    MR_ONNX_TRAINING,
    MR_ONNX_FUNCTION,
    MR_ONNX_GRAPH,
    MR_ONNX_NODE,
    MR_ONNX_ATTRIBUTE,
    MR_ONNX_SPARSE,
    MR_ONNX_TENSOR
} mr_onnx_part;

/* Either function may be NULL. */
typedef struct mr_onnx_visitor {
    mr_status (*node)(void *context, mr_span node);
    /* Called for each tensor whose data is in another file. */
    mr_status (*external)(void *context, const char *location, mr_error *err);
    void *context;
} mr_onnx_visitor;

mr_status mr_onnx_survey(mr_proto *proto, mr_onnx_part part, mr_span message,
                         const mr_onnx_visitor *visitor);

mr_status mr_onnx_too_many_nodes(mr_error *err);
mr_status mr_onnx_too_deep(mr_error *err);

#endif
