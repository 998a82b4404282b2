/* ONNX's model files. */
#ifndef MR_IMPORT_ONNX_ONNX_H
#define MR_IMPORT_ONNX_ONNX_H

#include "import/common/format.h"

extern const mr_format mr_onnx_format;
extern const mr_copy_hooks mr_onnx_copies;

mr_status mr_onnx_write(const char *path, const mr_graph *graph, const mr_source *source,
                        mr_error *err);
mr_status mr_onnx_list_data(mr_stream *model, mr_data_visit *each, void *context, mr_error *err);
mr_data_relocator mr_onnx_relocate_data;

#endif
