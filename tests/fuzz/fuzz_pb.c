/* ONNX's tensor files, each read as a tensor, a sequence and an optional of either. */
#include "tests/fuzz/input.h"
#include "tests/support/graph_text.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    static mr_graph *graph;
    static mr_array type;
    mr_error err;
    if (!graph) {
        fuzz_require(graph_from_text(&graph, "input x: float32; return x", &err), &err);
        type = *graph->main->inputs[0]->declared;
        graph->main->inputs[0]->declared = &type;
    }
    if (size > 0 && bytes[0] == 'P') /* perhaps a zip archive, which has a target of its own */
        return 0;
    for (int form = 0; form < 4; form++) {
        type.kind = form & 1 ? MR_SEQUENCE : MR_DENSE;
        type.optional = form & 2;
        fuzz_arrays("array.pb", "copy.pb", graph, bytes, size);
    }
    return 0;
}
