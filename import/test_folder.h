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

#endif
