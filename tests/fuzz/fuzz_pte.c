/* Reads an ExecuTorch program, checks and repairs its plan, and writes the result. */
#include "engine/infer/infer.h"
#include "import/model.h"
#include "tests/fuzz/input.h"
#include "verify/model/analyse.h"

static void repair_and_write(mr_graph *graph, const mr_source *source)
{
    mr_error err;
    mr_target *target = NULL;
    mr_plan plan = {0};
    fuzz_require(mr_target_open(&target, NULL, "executorch", &err), &err);
    const mr_model_view model = {graph, target, .source = source};
    if (mr_model_plan(&plan, &model, &err) == MR_OK && plan.origin &&
        mr_plan_repair(&plan, graph, target, &err) == MR_OK) {
        for (size_t i = 0; i < plan.count; i++)
            mr_plan_move(graph->tensors[plan.entries[i].of->id], plan.entries[i].offset);
        (void)mr_model_write(fuzz_path("moved.pte"), graph, source, &err);
    }
    mr_plan_free(&plan);
    mr_target_free(target);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    mr_error err;
    mr_graph *graph = NULL;
    mr_source source;
    if (size < 6 || bytes[4] != 'E' || bytes[5] != 'T' ||
        mr_model_read(&graph, &source, fuzz_file("model.pte", bytes, size), NULL, &err) != MR_OK)
        return 0;
    if (mr_graph_infer(graph, &err) == MR_OK)
        repair_and_write(graph, &source);
    mr_graph_free(graph);
    mr_source_close(&source);
    return 0;
}
