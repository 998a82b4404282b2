/* ONNX as a row of the format table (import/common/format.h). */
#ifndef MR_IMPORT_ONNX_ONNX_H
#define MR_IMPORT_ONNX_ONNX_H

#include "import/common/format.h"

enum {
    MR_ONNX_NEWEST_OPSET = 26
};

bool mr_onnx_recognise(const mr_sniff *sniff);
mr_status mr_onnx_read(mr_graph *graph, mr_source *source, const char *path,
                       const mr_observer *observer, mr_error *err);
mr_status mr_onnx_write(const char *path, const mr_graph *graph, const mr_source *source,
                        mr_error *err);
mr_status mr_onnx_list_data(mr_stream *model, mr_data_visit *each, void *context, mr_error *err);

#endif
