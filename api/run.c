#include "api/run.h"

#include <math.h>
#include <stdlib.h>
#include <time.h>

#include "api/guard.h"
#include "base/deadline.h"
#include "base/file.h"
#include "verify/arrays/data_set.h"

static bool is_among(const mr_tensor *tensor, const mr_tensor *const *tensors, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (tensors[i] == tensor)
            return true;
    return false;
}

static mr_status find_watched(mr_watch *out, mr_loaded_model *loaded, const mr_run_options *options,
                              mr_error *err)
{
    const mr_block *main = loaded->graph->main;
    const mr_tensor **tensors = (const mr_tensor **)mr_arena_alloc(
        &loaded->arena, options->tensors.count, sizeof(mr_tensor *));
    if (!tensors)
        return mr_no_memory(err);
    *out = (mr_watch){tensors, 0};
    for (size_t i = 0; i < options->tensors.count; i++) {
        const char *name = options->tensors.items[i];
        const mr_tensor *tensor = mr_graph_find_tensor(loaded->graph, name);
        if (!tensor)
            return mr_fail(err, MR_NOT_FOUND, "%s has no tensor '%s'; the tensors view lists them",
                           loaded->label, name);
        if (tensor->block != main)
            return mr_fail(err, MR_INVALID, "tensor '%s' exists only inside the body of %s", name,
                           mr_node_label(tensor->block->owner));
        if (!is_among(tensor, (const mr_tensor *const *)main->outputs,
                      (size_t)main->output_count) &&
            !is_among(tensor, tensors, out->count))
            tensors[out->count++] = tensor;
    }
    return MR_OK;
}

static mr_status execute(mr_run_result *run, const mr_loaded_model *loaded, mr_watch watch,
                         mr_error *err)
{
    const mr_status status =
        run->producer->produce(&run->outputs, run->producer, &run->inputs, watch, err);
    return status == MR_OK ? MR_OK : mr_fail_in(err, status, "%s", loaded->label);
}

static mr_status keep_profile(mr_run_result *run, mr_arena *arena, mr_error *err)
{
    const mr_session *session = mr_producer_session(run->producer);
    size_t count = 0;
    const mr_step_profile *steps = session ? mr_session_profile(&count, session) : NULL;
    if (!run->steps && count > 0) {
        run->steps = mr_arena_copy(arena, steps, count * sizeof *steps);
        if (!run->steps)
            return mr_no_memory(err);
        run->step_count = count;
    }
    for (size_t i = 0; i < count && i < run->step_count; i++)
        run->steps[i].seconds = fmin(run->steps[i].seconds, steps[i].seconds);
    return MR_OK;
}

static int by_value(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static mr_status time_runs(mr_run_result *run, mr_loaded_model *loaded, mr_watch watch,
                           const mr_run_options *options, mr_error *err)
{
    const bool profile = options->executor.session.profile;
    const size_t count = options->timed_runs ? options->timed_runs : profile;
    if (count == 0)
        return MR_OK;
    double *seconds = mr_arena_alloc(&loaded->arena, count, sizeof *seconds);
    if (!seconds)
        return mr_no_memory(err);
    for (size_t i = 0; i < count; i++) {
        mr_tensor_map_free(&run->outputs);
        const clock_t cpu_start = clock();
        const double start = mr_now();
        MR_TRY(execute(run, loaded, watch, err));
        seconds[i] = mr_now() - start;
        const double cpu_seconds = (double)(clock() - cpu_start) / CLOCKS_PER_SEC;
        if (i == 0 || cpu_seconds < run->min_cpu_seconds)
            run->min_cpu_seconds = cpu_seconds;
        if (profile)
            MR_TRY(keep_profile(run, &loaded->arena, err));
    }
    qsort(seconds, count, sizeof *seconds, by_value);
    run->median_seconds = (seconds[(count - 1) / 2] + seconds[count / 2]) / 2;
    run->min_seconds = seconds[0];
    return MR_OK;
}

/* A file with room for one array gets the one tensor that was asked for. */
static mr_status save_outputs(const mr_tensor_map *outputs, const mr_run_options *options,
                              mr_error *err)
{
    const char *path = options->save_outputs;
    const mr_array *only =
        options->tensors.count == 1 ? mr_tensor_map_find(outputs, options->tensors.items[0]) : NULL;
    if (!only || !(mr_path_has_extension(path, ".npy") || mr_path_has_extension(path, ".pb")))
        return mr_arrays_write(path, outputs, MR_OUTPUTS, err);
    mr_named_array item = {options->tensors.items[0], *only};
    return mr_arrays_write(path, &(mr_tensor_map){.items = &item, .count = 1}, MR_OUTPUTS, err);
}

/* A folder gets a file for each sample, and a file only the last. */
static bool takes_each(const char *path, const mr_series *series)
{
    return path && series->numbered &&
           (mr_path_has_extension(path, "/") || mr_path_is_folder(path));
}

static mr_status guard(const mr_workspace *workspace, const mr_series *series,
                       const mr_run_options *options, mr_error *err)
{
    const bool each = series->numbered;
    const mr_job_files files = {
        .loaded = series->loaded,
        .runner = options->executor.runner.command,
        .input = {options->inputs_path, series->paths.count ? MR_DATA_SET_FILES : "input_*"},
        .outputs = {{options->save_outputs, each ? MR_WRITTEN_SAMPLES : "output_*.pb"},
                    {options->save_inputs, each ? MR_WRITTEN_SAMPLES : "input_*.pb"}}};
    return mr_guard_outputs(workspace, &files, err);
}

static mr_status run_sample(mr_run_result *run, const mr_series *series, int64_t index,
                            mr_watch watch, const mr_run_options *options, mr_error *err)
{
    const bool is_last = index == series->count - 1;
    mr_tensor_map_free(&run->inputs);
    MR_TRY(mr_series_inputs(&run->inputs, series, index, &run->outputs, err));
    mr_tensor_map_free(&run->outputs);
    mr_series_announce(series, run->producer, index);
    MR_TRY(execute(run, series->loaded, watch, err));
    if (takes_each(options->save_outputs, series))
        MR_TRY(mr_data_set_write(options->save_outputs, index, &run->outputs, err));
    else if (options->save_outputs && is_last)
        MR_TRY(save_outputs(&run->outputs, options, err));
    if (takes_each(options->save_inputs, series))
        MR_TRY(mr_data_set_write(options->save_inputs, index, &run->inputs, err));
    else if (options->save_inputs && is_last)
        MR_TRY(mr_arrays_write(options->save_inputs, &run->inputs, MR_INPUTS, err));
    if (series->numbered)
        mr_progress(options->observer, "running", index + 1, series->count);
    return MR_OK;
}

static mr_status run_series(mr_run_result *run, const mr_workspace *workspace,
                            const mr_loaded_model *loaded, mr_watch watch,
                            const mr_run_options *options, mr_error *err)
{
    const mr_series_options source = {.path = options->inputs_path,
                                      .seed = options->seed,
                                      .stepping = options->stepping,
                                      .memory_limit_bytes =
                                          options->executor.session.memory_limit_bytes,
                                      .observer = options->observer};
    mr_series series;
    mr_status status = mr_series_open(&series, loaded, &source, err);
    if (status == MR_OK)
        status = guard(workspace, &series, options, err);
    for (int64_t i = 0; status == MR_OK && i < series.count; i++)
        status = mr_series_fail(&series, i, run_sample(run, &series, i, watch, options, err), err);
    run->sample_count = series.numbered ? series.count : 0;
    mr_series_close(&series);
    return status;
}

mr_status mr_run(mr_run_result *out, const mr_workspace *workspace, mr_loaded_model *loaded,
                 const mr_run_options *options, mr_error *err)
{
    *out = (mr_run_result){0};
    mr_watch watch = {0};
    MR_TRY(find_watched(&watch, loaded, options, err));
    /* A wrong output is named before any hazard is. The samples are guarded once they are known. */
    MR_TRY(guard(workspace, &(mr_series){.loaded = loaded}, options, err));
    mr_executor executor = options->executor;
    executor.session.watch = watch.tensors;
    executor.session.watch_count = watch.count;
    MR_TRY(mr_executor_open(&out->producer, &executor, loaded, options->observer, err));
    MR_TRY(run_series(out, workspace, loaded, watch, options, err));
    MR_TRY(time_runs(out, loaded, watch, options, err));
    const mr_session *session = mr_producer_session(out->producer);
    out->arena_bytes = session ? mr_session_arena_bytes(session) : -1;
    return MR_OK;
}

void mr_run_result_free(mr_run_result *result)
{
    mr_tensor_map_free(&result->outputs);
    mr_tensor_map_free(&result->inputs);
    mr_producer_close(result->producer);
    *result = (mr_run_result){0};
}
