/* What the fuzz targets share. */
#ifndef MR_TESTS_FUZZ_INPUT_H
#define MR_TESTS_FUZZ_INPUT_H

#include "base/error.h"
#include "import/arrays.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

/* A path in a folder of this process's own. It holds until the next call. */
const char *fuzz_path(const char *name);

/* Writes the input to such a path. */
const char *fuzz_file(const char *name, const uint8_t *bytes, size_t size);

/* Reports a failure where there must be none, as a crash. */
void fuzz_require(mr_status status, const mr_error *err);

/* Reads the input as a tensor file for the inputs of `graph`. If that succeeds, what was read
 * must come back unchanged from a file called `copy`. */
void fuzz_arrays(const char *name, const char *copy, const mr_graph *graph, const uint8_t *bytes,
                 size_t size);

/* Reads the input as a model, infers its shapes and writes it to a file called `copy`. If all that
 * succeeds, the copy must be read again with as many nodes. */
void fuzz_model(const char *name, const char *copy, const uint8_t *bytes, size_t size);

#endif
