/* Memory plans as CSV. One that is accepted is also checked against a small graph. */
#include "engine/infer/infer.h"
#include "tests/fuzz/input.h"
#include "tests/support/graph_text.h"
#include "verify/plan/plan.h"

static const char model[] = "input x: float32[4,4]; t = Neg(x); a = Relu(t); v = Flatten(a);"
                            "y = Add(t, v); return y";

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    static mr_graph *graph;
    static mr_target *target;
    mr_error err;
    if (!graph) {
        fuzz_require(graph_from_text(&graph, model, &err), &err);
        fuzz_require(mr_graph_infer(graph, &err), &err);
        fuzz_require(mr_target_open(&target, NULL, "inplace", &err), &err);
    }
    mr_plan plan = {0};
    if (mr_plan_read_csv(&plan, fuzz_file("plan.csv", bytes, size), &err) == MR_OK) {
        mr_arena arena = {0};
        mr_finding *findings = NULL;
        size_t count = 0;
        mr_plan_check(&findings, &count, &arena, &plan, graph, target, &err);
        mr_arena_free(&arena);
    }
    mr_plan_free(&plan);
    return 0;
}
