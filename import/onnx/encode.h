/* Writing protobuf without holding the weights. Small fields go into a buffer. What is not yet
 * known (a message's length) or is too large to copy (a weight) is noted as a splice at its place
 * in the buffer, and filled in when the file is written. */
#ifndef MR_IMPORT_ONNX_ENCODE_H
#define MR_IMPORT_ONNX_ENCODE_H

#include "base/file.h"
#include "engine/graph/graph.h"

/* A zeroed encoder is empty. Running out of memory is remembered, and reported at the end. */
typedef struct mr_encoder {
    mr_text bytes;
    struct mr_splice *splices;
    size_t splice_count;
    int64_t size_bytes; /* of all that was encoded, without the lengths of open messages */
    mr_arena arena;
} mr_encoder;

void mr_encode_int(mr_encoder *e, uint32_t number, int64_t value);
void mr_encode_float(mr_encoder *e, uint32_t number, const float *value);
void mr_encode_bytes(mr_encoder *e, uint32_t number, const void *bytes, size_t size);

/* The bytes that a name stands for (base/name.h). */
void mr_encode_name(mr_encoder *e, uint32_t number, const char *name);

/* These borrow the weight's bytes. The second adds them as they are, with no tag or length. */
void mr_encode_weight(mr_encoder *e, uint32_t number, const mr_weight *weight);
void mr_encode_verbatim(mr_encoder *e, const mr_weight *weight);

/* A nested message: pass what the first gives to the second. */
size_t mr_encode_begin(mr_encoder *e, uint32_t number);
void mr_encode_end(mr_encoder *e, size_t message);

/* The fields of a tensor that say what it is. */
void mr_encode_tensor_head(mr_encoder *e, const char *name, const mr_array *type);

mr_status mr_encoder_write(mr_output *output, const mr_encoder *e, mr_error *err);
void mr_encoder_free(mr_encoder *e);

#endif
