/* Shapes, types and bindings as the JSON that the tables hold. Private to repo/. */
#ifndef MR_REPO_TYPE_TEXT_H
#define MR_REPO_TYPE_TEXT_H

#include "engine/graph/graph.h"

/* These append. The text is canonical, since digests cover it. */
void mr_text_add_json_string(mr_text *out, const char *string);
void mr_text_add_shape(mr_text *out, const mr_graph *graph, const mr_shape *shape);
void mr_text_add_type(mr_text *out, const mr_graph *graph, const mr_array *type);
void mr_text_add_bindings(mr_text *out, const mr_graph *graph);

/* Most tensors share their type with others, so a reader parses each distinct text once. It starts
 * zeroed but for `graph`, in whose arena it and its results live. */
typedef struct mr_type_reader {
    mr_graph *graph;
    mr_map types;
} mr_type_reader;

mr_status mr_type_read(const mr_array **out, mr_type_reader *reader, const char *text,
                       mr_error *err);

mr_status mr_bindings_read(mr_graph *graph, const char *text, mr_error *err);

#endif
