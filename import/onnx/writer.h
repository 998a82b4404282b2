/* What the parts of the ONNX writer share. Each message is written from the graph, and then takes
 * over from its span in the source whatever fields the graph does not model. write.c has the model
 * and its files, write_graph.c graphs and declarations, and write_node.c nodes and tensors. */
#ifndef MR_IMPORT_ONNX_WRITER_H
#define MR_IMPORT_ONNX_WRITER_H

#include "import/common/external_write.h"
#include "import/onnx/encode.h"
#include "import/onnx/survey.h"

typedef struct mr_onnx_writer {
    mr_encoder out;
    mr_proto proto; /* the source's main file, or an empty one */
    const mr_graph *graph;
    const mr_source *source;
    mr_error *err;
    mr_arena arena;
    int64_t ir_version;
    mr_graph *symbols;             /* of the types that are read back from the source */
    const mr_tensor **first_const; /* the initializers of each block, as lists through... */
    const mr_tensor **next_const;  /* ...this, by tensor id */
    mr_external_writer external;
    bool all_external;      /* the model is too large for one file */
    bool needs_source_data; /* something that was carried over names the source's data files */
    const char *data_name;  /* of our own data file, once there is one */
    mr_encoder data;
} mr_onnx_writer;

/* write.c */

/* A span of the graph as it may be used: empty if there is no source. */
static inline mr_span mr_onnx_original(const mr_onnx_writer *w, mr_span span)
{
    return w->source ? span : (mr_span){0, 0};
}

/* Copies the fields of a message in the source, except those in `written`. */
mr_status mr_onnx_carry(mr_onnx_writer *w, mr_span message, uint32_t written);

/* Notes whether a message that is carried over whole depends on the source's data files. */
mr_status mr_onnx_note_carried(mr_onnx_writer *w, mr_proto *proto, mr_onnx_part part,
                               mr_span message);

/* Adds a weight to the data file, and gives its offset there. */
mr_status mr_onnx_put_external(int64_t *offset, mr_onnx_writer *w, const mr_weight *weight);

/* write_graph.c */

mr_status mr_onnx_write_graph(mr_onnx_writer *w, uint32_t number, const mr_block *block);
void mr_onnx_write_type(mr_onnx_writer *w, uint32_t number, const mr_array *type);

/* write_node.c */

mr_status mr_onnx_write_node(mr_onnx_writer *w, const mr_node *node);

/* With `name` NULL, the tensor keeps whatever name it has at `span` in the source. */
mr_status mr_onnx_write_tensor(mr_onnx_writer *w, uint32_t number, const char *name,
                               const mr_array *type, const mr_weight *weight, mr_span span);

#endif
