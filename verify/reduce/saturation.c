#include "verify/reduce/saturation.h"

#include "verify/noise/perturb.h"

static const char *option_of(const mr_judge_job *job)
{
    const mr_runner *runner = job->examiner_context;
    return runner->adapter && mr_graph_is_quantised(job->loaded->graph)
               ? runner->adapter->unsaturated_int8
               : NULL;
}

mr_status mr_unsaturated_runner(const mr_runner **out, const mr_judge_job *job, mr_error *err)
{
    *out = NULL;
    if (!option_of(job))
        return MR_OK;
    mr_runner *runner = mr_arena_copy(job->arena, job->examiner_context, sizeof *runner);
    if (!runner)
        return mr_no_memory(err);
    const char **options =
        (const char **)mr_arena_alloc(job->arena, runner->options.count + 1, sizeof(char *));
    if (!options)
        return mr_no_memory(err);
    for (size_t i = 0; i < runner->options.count; i++)
        options[i] = runner->options.items[i];
    options[runner->options.count++] = option_of(job);
    runner->options.items = options;
    *out = runner;
    return MR_OK;
}

void mr_say_saturation(mr_text *notes, const mr_judge_job *job, const char *effect)
{
    mr_text_format(notes,
                   "the runtime's int8 kernels saturate, as they do on x86 without VNNI; it "
                   "%s with: --runtime-option %s\n",
                   effect, option_of(job));
}

static mr_status run_with(mr_tensor_map *out, const mr_runner *runner, const mr_judge_job *job,
                          mr_error *err)
{
    mr_producer *producer = NULL;
    MR_TRY(mr_producer_open_runner(&producer, job->loaded, runner, err));
    const mr_status status = producer->produce(out, producer, job->inputs, (mr_watch){0}, err);
    mr_producer_close(producer);
    return status;
}

mr_status mr_note_saturation(bool *out, mr_text *notes, const mr_judgement *judgement,
                             const mr_judge_job *job, const mr_noise *noise, mr_error *err)
{
    const mr_runner *runner = NULL;
    *out = false;
    MR_TRY(mr_unsaturated_runner(&runner, job, err));
    if (!runner)
        return MR_OK;
    mr_tensor_map again = {0};
    const char *effect = NULL;
    const mr_status status = run_with(&again, runner, job, err);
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
        mr_say_saturation(notes, job, effect);
    return status == MR_INVALID ? MR_OK : status;
}
