/* Whole small files in, and output files that appear complete or not at all. */
#ifndef MR_BASE_FILE_H
#define MR_BASE_FILE_H

#include <stdbool.h>
#include <stdio.h>

#include "base/stream.h"
#include "base/text.h"

/* Appends a text file, or a pipe, of at most `limit_bytes`, as UTF-8 without a byte-order mark.
 * UTF-16 is converted if it has such a mark. */
mr_status mr_file_read_text(mr_text *out, const char *path, size_t limit_bytes, mr_error *err);
mr_status mr_file_read_text_from(mr_text *out, FILE *file, const char *name, size_t limit_bytes,
                                 mr_error *err);

bool mr_path_exists(const char *path);
bool mr_path_is_folder(const char *path);
bool mr_path_is_file(const char *path); /* a regular one */

/* Whether both are one file, by whatever links, or would be once it is created. */
bool mr_path_same_file(const char *one, const char *other);

/* The part of `path` after its last slash. */
const char *mr_path_base(const char *path);

/* Whether `path` ends with `extension` (".npz"), in any letter case. */
bool mr_path_has_extension(const char *path, const char *extension);

/* Creates a folder and its missing parents. */
mr_status mr_folder_make(const char *path, mr_error *err);

/* Creates a private folder under $TMPDIR and appends its path to `out`. */
mr_status mr_folder_make_temporary(mr_text *out, mr_error *err);

/* Removes a folder with its contents, following no links. */
void mr_folder_remove(const char *path);

/* A file being written, which does not have its name yet. */
typedef struct mr_output mr_output;

mr_status mr_output_open(mr_output **out, const char *path, mr_error *err);
mr_status mr_output_write(mr_output *output, const void *bytes, size_t size, mr_error *err);
mr_status mr_output_copy(mr_output *output, mr_stream *from, int64_t offset, int64_t size,
                         mr_error *err);

/* Puts what is written on the disk, so that closing is quick. */
mr_status mr_output_sync(mr_output *output, mr_error *err);

/* Opens what is written so far, unless the output is a pipe or a device. */
mr_status mr_output_read(mr_stream **out, mr_output *output, mr_error *err);

/* Frees `output`, which may be NULL. If `status` is MR_OK the file is synced and takes its name;
 * otherwise it is discarded and `status` is returned. */
mr_status mr_output_close(mr_output *output, mr_status status, mr_error *err);

/* As above, but under another path of the same file system. */
mr_status mr_output_close_as(mr_output *output, const char *path, mr_status status, mr_error *err);

/* Open, write and close in one step. */
mr_status mr_file_write(const char *path, const void *bytes, size_t size, mr_error *err);

#endif
