/* .npy and .npz files, and with them zip archives. */
#include "tests/fuzz/input.h"
#include "tests/support/graph_text.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    static mr_graph *graph;
    mr_error err;
    if (!graph)
        fuzz_require(graph_from_text(&graph, "input x: int4; return x", &err), &err);
    fuzz_arrays("arrays.npz", "copy.npz", graph, bytes, size);
    return 0;
}
