/* Writing data files beside a model. A model chooses their names, so it must not be able to leave
 * its folder or to replace a file that is not its own. */
#ifndef MR_IMPORT_COMMON_EXTERNAL_WRITE_H
#define MR_IMPORT_COMMON_EXTERNAL_WRITE_H

#include "base/file.h"
#include "base/map.h"
#include "import/common/format.h"

/* Set the first two members and zero the rest. */
typedef struct mr_external_writer {
    const char *model_path;    /* of the model being written */
    mr_data_lister *list_data; /* asked about the other models in its folder */
    bool surveyed;
    mr_map users; /* by file identity: the name of a model in the folder that needs that file */
    const char **created;
    size_t created_count;
    mr_arena arena;
} mr_external_writer;

/* Why a location may not be written, in words that follow its name, or NULL if it may: when it is
 * free, or holds data of the model that is being replaced and of no other model in the folder. */
mr_status mr_external_writer_obstacle(const char **out, mr_external_writer *external,
                                      const char *location, mr_error *err);

/* Opens a location that has no obstacle. */
mr_status mr_external_writer_open(mr_output **out, mr_external_writer *external,
                                  const char *location, mr_error *err);

/* Writes all files of `source` but the main one, unless they are there already. Writes none if
 * one of them has an obstacle. */
mr_status mr_external_writer_write_data(mr_external_writer *external, const mr_source *source,
                                        mr_error *err);

/* Unless `status` is MR_OK, removes the files that were not there before. */
void mr_external_writer_close(mr_external_writer *external, mr_status status);

#endif
