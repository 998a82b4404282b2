/* Reads a model, infers its shapes and writes it. What we write, we must read again. */
#include <stdlib.h>

#include "engine/infer/infer.h"
#include "import/model.h"
#include "tests/fuzz/input.h"

enum {
    MAX_WRITTEN_BYTES = 1 << 20 /* sparse tensors can stand for much more */
};

static void write_and_read(const mr_graph *graph, const mr_source *source)
{
    mr_error err;
    mr_graph *again = NULL;
    mr_source files;
    const char *path = fuzz_path("copy.onnx");
    if (mr_model_write(path, graph, source, &err) != MR_OK)
        return;
    fuzz_require(mr_model_read(&again, &files, path, NULL, &err), &err);
    if (again->node_count != graph->node_count || again->tensor_count != graph->tensor_count ||
        mr_graph_weight_bytes(again) != mr_graph_weight_bytes(graph))
        abort();
    mr_graph_free(again);
    mr_source_close(&files);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    mr_error err;
    mr_graph *graph = NULL;
    mr_source source;
    if (mr_model_read(&graph, &source, fuzz_file("model.onnx", bytes, size), NULL, &err) != MR_OK)
        return 0;
    if (mr_graph_infer(graph, &err) == MR_OK) {
        mr_text lacks = {0};
        mr_graph_unsupported(&lacks, graph);
        mr_text_free(&lacks);
    }
    if (mr_graph_weight_bytes(graph) <= MAX_WRITTEN_BYTES)
        write_and_read(graph, &source);
    mr_graph_free(graph);
    mr_source_close(&source);
    return 0;
}
