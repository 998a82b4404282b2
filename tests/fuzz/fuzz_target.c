/* Target files. One that is accepted is also used to analyse and plan a small graph. */
#include "engine/infer/infer.h"
#include "tests/fuzz/input.h"
#include "tests/support/graph_text.h"
#include "verify/plan/plan.h"

static const char model[] = "input x: float32[4,4]; t = Neg(x); a = Relu(t); v = Flatten(t);"
                            "y = Add(a, v); return y";

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    static mr_graph *graph;
    mr_error err;
    if (!graph) {
        fuzz_require(graph_from_text(&graph, model, &err), &err);
        fuzz_require(mr_graph_infer(graph, &err), &err);
    }
    mr_target *target = NULL;
    if (mr_target_read(&target, fuzz_file("target.json", bytes, size), &err) != MR_OK)
        return 0;
    mr_plan plan = {0};
    mr_plan_summary summary;
    mr_plan_make(&plan, &summary, graph, target, 64, &err);
    mr_plan_free(&plan);
    mr_target_free(target);
    return 0;
}
