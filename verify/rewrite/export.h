/* Writing versions and graphs as model files. */
#ifndef MR_VERIFY_REWRITE_EXPORT_H
#define MR_VERIFY_REWRITE_EXPORT_H

#include "engine/graph/tensor_map.h"
#include "verify/model/loaded.h"

/* An unchanged version gives the bytes that were imported. */
mr_status mr_loaded_export(const mr_loaded_model *loaded, const char *path, mr_error *err);

/* Writes an inferred graph with its copies lowered for `target`. `source` is what the graph
 * derives from; it is NULL or empty for one that was made in memory. */
mr_status mr_graph_export(const char *path, const mr_graph *graph, const mr_target *target,
                          const mr_source *source, mr_error *err);

/* Writes such a graph as a test folder with one data set. */
mr_status mr_test_folder_export(const char *folder, const mr_graph *graph, const mr_target *target,
                                const mr_source *source, const mr_tensor_map *inputs,
                                const mr_tensor_map *outputs, mr_error *err);

#endif
