#include "verify/reduce/saturation.h"

#include "verify/noise/perturb.h"
#include "verify/runner/runner.h"

static mr_status run_with(mr_tensor_map *out, mr_runner runner, const char *option,
                          const mr_judge_job *job, mr_error *err)
{
    const char **options =
        (const char **)mr_arena_alloc(job->arena, runner.options.count + 1, sizeof(char *));
    if (!options)
        return mr_no_memory(err);
    for (size_t i = 0; i < runner.options.count; i++)
        options[i] = runner.options.items[i];
    options[runner.options.count++] = option;
    runner.options.items = options;

    mr_producer *producer = NULL;
    MR_TRY(mr_producer_open_runner(&producer, job->loaded, &runner, err));
    const mr_status status = producer->produce(out, producer, job->inputs, (mr_watch){0}, err);
    mr_producer_close(producer);
    return status;
}

mr_status mr_note_saturation(bool *out, mr_text *notes, const mr_judgement *judgement,
                             const mr_judge_job *job, const mr_noise *noise, mr_error *err)
{
    const mr_runner *runner = job->examiner_context;
    const char *option = runner->adapter ? runner->adapter->unsaturated_int8 : NULL;
    *out = false;
    if (!option || !mr_graph_is_quantised(job->loaded->graph))
        return MR_OK;
    mr_tensor_map again = {0};
    const char *effect = NULL;
    const mr_status status = run_with(&again, *runner, option, job, err);
    if (status == MR_OK) {
        mr_noise_untie(noise, &again, job->expected);
        const double ratio = mr_worst_ratio(NULL, noise, &again, job->expected);
        if (judgement->verdict == MR_ROUNDING)
            effect = ratio < judgement->noise_ratio / 2 ? "has less than half the error" : NULL;
        else if (ratio <= MR_NOISE_LIMIT)
            effect = "passes";
        else if (mr_agrees_with_engine(noise, job, &again))
            effect = "agrees with the engine, though not with the reference,";
    }
    mr_tensor_map_free(&again);
    *out = effect != NULL;
    if (effect)
        mr_text_format(notes,
                       "the runtime's int8 kernels saturate, as they do on x86 without VNNI; it "
                       "%s with: --runtime-option %s\n",
                       effect, option);
    return status == MR_INVALID ? MR_OK : status;
}
