/* One node, from descriptor to owned results, with nothing kept between calls. */
#include "engine/op/eval.h"

#include "engine/kernels/host.h"
#include "engine/op/dispatch.h"

static mr_status evaluate(mr_array *outputs, const mr_node *node, const mr_array **inputs,
                          mr_runtime *runtime, mr_arena *scratch, mr_error *err)
{
    mr_call call;
    MR_TRY(mr_call_open(&call, node, scratch, err));
    call.scratch = scratch;
    call.runtime = runtime;
    for (int i = 0; i < call.in_count; i++)
        call.in[i] = node->inputs[i] ? inputs[i] : NULL;
    for (int i = 0; i < call.out_count; i++)
        call.out[i] = node->outputs[i] ? &outputs[i] : NULL;
    MR_TRY(mr_call_supported(&call, err));
    MR_TRY(mr_call_infer(&call, err));
    return mr_call_run(&call, err);
}

mr_status mr_node_eval(mr_array *outputs, const mr_node *node, const mr_array **inputs,
                       mr_runtime *runtime, mr_error *err)
{
    mr_runtime alone = {0};
    if (!runtime)
        runtime = &alone;
    for (int i = 0; i < node->output_count; i++)
        outputs[i] = mr_array_unknown();

    mr_arena scratch = {0};
    const fenv_t mode = mr_standard_float_mode();
    mr_status status = evaluate(outputs, node, inputs, runtime, &scratch, err);
    (void)fesetenv(&mode);
    mr_arena_free(&scratch);
    if (status == MR_UNSUPPORTED)
        mr_error_prefix(err, "not supported");
    return status == MR_OK ? MR_OK : mr_fail_at(err, status, node);
}
