/* ONNX test folders: a model beside test_data_set_N folders of inputs and expected outputs. */
#ifndef MR_IMPORT_TEST_FOLDER_H
#define MR_IMPORT_TEST_FOLDER_H

#include "base/arena.h"

typedef struct mr_test_folder {
    const char *model_path;
    const char **data_sets; /* their paths, in order of N */
    size_t data_set_count;
} mr_test_folder;

/* Fails if the folder holds no model, or several and none called model.onnx. */
mr_status mr_test_folder_read(mr_test_folder *out, mr_arena *arena, const char *path,
                              mr_error *err);

typedef struct mr_numbered_path {
    const char *path;
    long number;
} mr_numbered_path;

/* N if `name` is the prefix, the digits of N and the suffix, in any letter case; otherwise -1. */
long mr_numbered(const char *name, const char *prefix, const char *suffix);

/* The entries of a folder that have such names, in order of N. */
mr_status mr_list_numbered(mr_numbered_path **out, size_t *count, mr_arena *arena,
                           const char *folder, const char *prefix, const char *suffix,
                           mr_error *err);

#endif
