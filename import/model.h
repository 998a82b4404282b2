/* Model files in and out, whatever their format. */
#ifndef MR_IMPORT_MODEL_H
#define MR_IMPORT_MODEL_H

#include "import/common/format.h"

/* Recognises a file by its content and reads it into a finished graph, not yet inferred. Large
 * weights stay where they are, as ranges of the streams in `source`, so close that after the
 * graph. Errors name the file. On failure nothing is left to release. */
mr_status mr_model_read(mr_graph **graph, mr_source *source, const char *path,
                        const mr_observer *observer, mr_error *err);

/* Writes a graph in its own format. The graph holds no Copy nodes. `source` is what it was first
 * read from, and supplies all that the graph does not model; it is NULL for a graph that was
 * made in memory. */
mr_status mr_model_write(const char *path, const mr_graph *graph, const mr_source *source,
                         mr_error *err);

/* Writes the files of `source` as they are: the main one to `path`, the others beside it. */
mr_status mr_model_write_source(const char *path, const mr_source *source, mr_error *err);

/* Names the data files of a model; none if it is in no format that has them. */
mr_data_lister mr_model_list_data;

/* The format of a graph, by graph->format. Never NULL: an unknown name gives one without hooks. */
const mr_format *mr_format_named(const char *name);

/* Whether a name ends as the files of some format do. */
bool mr_has_model_extension(const char *path);

#endif
