/* Writing data files beside a model. A model chooses their names, so it must not be able to leave
 * its folder or to replace a file that is not its own. */
#ifndef MR_IMPORT_COMMON_EXTERNAL_WRITE_H
#define MR_IMPORT_COMMON_EXTERNAL_WRITE_H

#include <dirent.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/map.h"
#include "import/common/format.h"

/* Set the first three members and zero the rest. */
typedef struct mr_external_writer {
    const char *model_path;    /* of the model being written */
    mr_data_lister *list_data; /* asked about the other models in its folder */
    mr_data_relocator *relocate_data;
    bool surveyed;
    mr_map users; /* by file identity: the name of a model in the folder that needs that file */

    DIR *locked_folder;
    char staging[40]; /* the name of a folder; see external_commit.c */
    const char *staging_path;
    bool interim_found; /* a model reads its data from there */
    struct mr_pending_file *pending;
    size_t pending_count;
    size_t staged_count;
    size_t serial;
    mr_arena arena;
} mr_external_writer;

/* Waits for other exports to the path, and clears up after one that was killed. Call
 * mr_external_writer_finish even if it fails. */
mr_status mr_external_writer_start(mr_external_writer *external, mr_error *err);

/* Asks the models in the folder for their data files. The second then gives the name of one that
 * needs `file`: "" for the model that is being replaced, and NULL for none. */
mr_status mr_external_writer_survey(mr_external_writer *external, mr_error *err);
const char *mr_external_writer_user(const mr_external_writer *external, const struct stat *file);

/* Why a location may not be written, in words that follow its name, or NULL if it may: when it is
 * free, or holds data of the model that is being replaced and of no other model in the folder. */
mr_status mr_external_writer_obstacle(const char **out, mr_external_writer *external,
                                      const char *location, mr_error *err);

/* Lends an output, until the next call, for a location that has no obstacle. */
mr_status mr_external_writer_open(mr_output **out, mr_external_writer *external,
                                  const char *location, mr_error *err);

/* Writes all files of `source` but the main one, unless they are there already. Writes none if
 * one of them has an obstacle. */
mr_status mr_external_writer_write_data(mr_external_writer *external, const mr_source *source,
                                        mr_error *err);

/* Closes `model`, which may be NULL after a failure, and the data files. If `status` is MR_OK they
 * take their names, so that at every moment the path has the old model or the new one. */
mr_status mr_external_writer_finish(mr_external_writer *external, mr_output *model,
                                    mr_status status, mr_error *err);

#endif
