/* The data files that a model names. They must lie within the model's folder. */
#ifndef MR_IMPORT_COMMON_EXTERNAL_H
#define MR_IMPORT_COMMON_EXTERNAL_H

#include "base/map.h"
#include "base/source.h"

/* Set `source` and `model_path`, and zero the rest. */
typedef struct mr_data_files {
    mr_source *source;
    const char *model_path;
    mr_map streams; /* by location, in the source's arena */
} mr_data_files;

/* A location as a name (base/name.h) without "." and empty steps. Refuses one that is absolute
 * or has a ".." in it. */
mr_status mr_data_location(const char **out, mr_arena *arena, const char *location, mr_error *err);

/* The path of a checked location in the folder of `model_path`. NULL when out of memory. */
char *mr_data_path(mr_arena *arena, const char *model_path, const char *location);

/* Lends the file at a checked location, and adds it to the source when it is first asked for. */
mr_status mr_data_open(mr_stream **out, mr_data_files *files, const char *location, mr_error *err);

#endif
