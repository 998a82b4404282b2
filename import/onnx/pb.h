/* ONNX's tensor files: one tensor, sequence or optional as protobuf. */
#ifndef MR_IMPORT_ONNX_PB_H
#define MR_IMPORT_ONNX_PB_H

#include "base/stream.h"
#include "engine/graph/array.h"

/* An owned array, and its name in `arena`. The three kinds of message cannot always be told
 * apart by their bytes, so `expected` says what is wanted; it may be mr_array_unknown(). */
mr_status mr_pb_read(mr_array *out, const char **name, mr_arena *arena, mr_stream *stream,
                     const mr_array *expected, mr_error *err);

mr_status mr_pb_write(const char *path, const char *name, const mr_array *array, mr_error *err);

#endif
