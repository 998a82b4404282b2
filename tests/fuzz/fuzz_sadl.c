/* Reads a SADL file, infers its shapes and writes it. What we write, we must read again. */
#include <stdlib.h>
#include <string.h>

#include "engine/infer.h"
#include "import/model.h"
#include "tests/fuzz/input.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    mr_error err;
    mr_graph *graph = NULL;
    mr_source source;
    if (size < 5 || memcmp(bytes, "SADL0", 5) != 0 ||
        mr_model_read(&graph, &source, fuzz_file("model.sadl", bytes, size), NULL, &err) != MR_OK)
        return 0;
    const char *path = fuzz_path("copy.sadl");
    if (mr_graph_infer(graph, &err) == MR_OK &&
        mr_model_write(path, graph, &source, &err) == MR_OK) {
        mr_graph *again = NULL;
        mr_source files;
        fuzz_require(mr_model_read(&again, &files, path, NULL, &err), &err);
        if (again->node_count != graph->node_count)
            abort();
        mr_graph_free(again);
        mr_source_close(&files);
    }
    mr_graph_free(graph);
    mr_source_close(&source);
    return 0;
}
