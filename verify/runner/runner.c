/* One run: a folder of its own, the inputs written into it, the command, the outputs read back. */
#include "verify/runner/runner.h"

#include <stdlib.h>
#include <string.h>

#include "base/deadline.h"
#include "base/file.h"
#include "base/locale.h"
#include "import/arrays.h"
#include "import/model.h"
#include "verify/arrays/ndarray.h"
#include "verify/rewrite/export.h"
#include "verify/runner/raw.h"
#include "verify/runner/resident.h"

static const char *const placeholders[] = {"{model}", "{inputs}", "{outputs}"};

/* A temporary folder and the paths in it. */
typedef struct run_files {
    mr_text folder;
    mr_arena arena;
} run_files;

typedef struct runner_producer {
    mr_producer producer;
    mr_runner runner;
    const mr_graph *graph;
    run_files files;
    const char *model_path;
} runner_producer;

static mr_status run_files_path(const char **out, run_files *files, const char *stem,
                                const char *extension, mr_error *err)
{
    if (files->folder.size == 0)
        MR_TRY(mr_folder_make_temporary(&files->folder, err));
    *out = mr_arena_format(&files->arena, "%s/%s%s", files->folder.bytes, stem, extension);
    return *out ? MR_OK : mr_no_memory(err);
}

static void run_files_free(run_files *files)
{
    if (files->folder.size > 0)
        mr_folder_remove(files->folder.bytes);
    mr_text_free(&files->folder);
    mr_arena_free(&files->arena);
}

/* Paths never enter the script: each placeholder becomes a parameter, quoted to suit its place. */
static void add_script(mr_text *script, const char *command)
{
    char quote = '\0';
    while (*command) {
        size_t which = 0;
        while (which < MR_COUNT(placeholders) &&
               strncmp(command, placeholders[which], strlen(placeholders[which])) != 0)
            which++;
        if (which < MR_COUNT(placeholders)) {
            const char *before = quote == '"' ? "" : quote ? "'\"" : "\"";
            const char *after = quote == '"' ? "" : quote ? "\"'" : "\"";
            mr_text_format(script, "%s${%zu}%s", before, which + 1, after);
            command += strlen(placeholders[which]);
            continue;
        }
        const size_t length = *command == '\\' && quote != '\'' && command[1] ? 2 : 1;
        if (*command == quote)
            quote = '\0';
        else if (!quote && (*command == '"' || *command == '\''))
            quote = *command;
        mr_text_append(script, command, length);
        command += length;
    }
}

static mr_status run_once(mr_process_end *end, const mr_runner *runner, const char *const *paths,
                          mr_error *err)
{
    mr_text script = {0};
    add_script(&script, runner->command);
    mr_status status = mr_text_status(&script, err);
    if (status == MR_OK)
        status = mr_process_run(end, mr_text_string(&script), paths, runner->timeout_seconds, err);
    mr_text_free(&script);
    MR_TRY(status);
    return mr_process_judge(end, runner->command, runner->timeout_seconds, err);
}

static mr_status require_outputs(const mr_tensor_map *outputs, const mr_graph *graph,
                                 const char *origin, mr_error *err)
{
    for (int k = 0; k < graph->main->output_count; k++)
        if (!mr_tensor_map_find(outputs, graph->main->outputs[k]->name))
            return mr_fail(err, MR_INVALID, "output '%s' is missing from what %s",
                           graph->main->outputs[k]->name, origin);
    return MR_OK;
}

static mr_status read_outputs(mr_tensor_map *out, const mr_runner *runner, const char *path,
                              const mr_graph *graph, const mr_tensor_map *inputs, mr_error *err)
{
    mr_status status = MR_OK;
    if (runner->io == MR_IO_RAW)
        status = mr_raw_read_outputs(out, path, graph, inputs, err);
    else if (mr_path_exists(path))
        status = mr_arrays_read(out, path, graph, MR_OUTPUTS, NULL, err);
    if (status == MR_UNSUPPORTED && runner->io == MR_IO_RAW)
        return status;
    if (status != MR_OK)
        return mr_fail_in(err, status == MR_INTERRUPTED ? status : MR_INVALID,
                          "the runner's outputs cannot be read");
    if (out->count == 0)
        return mr_fail(err, MR_INVALID, "the runner wrote no outputs%s",
                       runner->residents || strstr(runner->command, "{outputs}")
                           ? ""
                           : "; its command has no {outputs}");
    return require_outputs(out, graph, "the runner wrote", err);
}

static mr_status call_function(mr_tensor_map *out, mr_function_runner function,
                               const char *model_path, const mr_graph *graph,
                               const mr_tensor_map *inputs, mr_arena *arena, mr_error *err)
{
    mr_ndarrays given;
    mr_ndarrays returned = {0};
    MR_TRY(mr_ndarrays_from_map(&given, arena, inputs, err));
    mr_error_set(err, "the runtime's function failed");
    mr_status status;
    MR_IN_HOST_LOCALE(status = function.call(&returned, function.context, model_path, &given, err));
    MR_TRY(status);
    mr_tensor_map lent = {0};
    mr_tensor_map named = {0};
    status = mr_ndarrays_to_map(&lent, &returned, err);
    if (status == MR_OK)
        status = mr_arrays_lend(&named, &lent, graph, MR_OUTPUTS, err);
    for (size_t i = 0; status == MR_OK && i < named.count; i++)
        status = mr_tensor_map_add_copy(out, named.items[i].name, &named.items[i].array, err);
    mr_tensor_map_free(&named);
    mr_tensor_map_free(&lent);
    return status == MR_OK ? require_outputs(out, graph, "the function returned", err) : status;
}

static mr_status write_inputs(const char *path, const char *outputs_path, mr_io io,
                              const mr_tensor_map *inputs, mr_error *err)
{
    if (io != MR_IO_NPZ) {
        MR_TRY(mr_folder_make(path, err));
        MR_TRY(mr_folder_make(outputs_path, err));
    }
    return io == MR_IO_RAW ? mr_raw_write_inputs(path, inputs, err)
                           : mr_arrays_write(path, inputs, MR_INPUTS, err);
}

/* A runner could only stack the items, and would then be called wrong. */
static mr_status check_sequences(const mr_runner *runner, const mr_graph *graph, mr_error *err)
{
    for (int k = 0; runner->io == MR_IO_NPZ && k < graph->main->output_count; k++)
        if (graph->main->outputs[k]->value.kind == MR_SEQUENCE)
            return mr_fail(err, MR_UNSUPPORTED,
                           "output '%s' is a sequence, which only a --runner with --io pb can give",
                           graph->main->outputs[k]->name);
    return MR_OK;
}

static mr_status run_in(run_files *files, mr_tensor_map *out, const mr_runner *runner,
                        const char *model_path, const mr_graph *graph, const mr_tensor_map *inputs,
                        mr_error *err)
{
    if (runner->function.call)
        return call_function(out, runner->function, model_path, graph, inputs, &files->arena, err);
    const char *extension = runner->io == MR_IO_NPZ ? ".npz" : "";
    const char *paths[] = {model_path, NULL, NULL, NULL};
    MR_TRY(run_files_path(&paths[1], files, "inputs", extension, err));
    MR_TRY(run_files_path(&paths[2], files, "outputs", extension, err));
    MR_TRY(write_inputs(paths[1], paths[2], runner->io, inputs, err));

    mr_process_end end = {0};
    mr_status status = runner->residents ? mr_resident_run(&end, runner, paths, graph, err)
                                         : run_once(&end, runner, paths, err);
    if (status == MR_OK)
        status = read_outputs(out, runner, paths[2], graph, inputs, err);
    if (status != MR_OK && status != MR_INTERRUPTED)
        mr_process_quote(&end, err);
    if (runner->end)
        *runner->end = end;
    return status;
}

mr_status mr_runner_run(mr_tensor_map *out, const mr_runner *runner, const char *model_path,
                        const mr_graph *graph, const mr_tensor_map *inputs, mr_error *err)
{
    run_files files = {0};
    const mr_status status = run_in(&files, out, runner, model_path, graph, inputs, err);
    run_files_free(&files);
    return status;
}

mr_status mr_runner_run_graph(mr_tensor_map *out, const mr_runner *runner, const mr_graph *graph,
                              const mr_target *target, const mr_source *source,
                              const mr_tensor_map *inputs, mr_error *err)
{
    MR_TRY(mr_adapter_check_format(runner->adapter, graph->format, err));
    MR_TRY(check_sequences(runner, graph, err));
    run_files files = {0};
    const char *path = NULL;
    mr_status status =
        run_files_path(&path, &files, "model", mr_format_named(graph->format)->extension, err);
    if (status == MR_OK)
        status = mr_graph_export(path, graph, target, source, err);
    if (status == MR_INVALID)
        status = MR_UNSUPPORTED; /* MR_INVALID would blame the runner */
    if (status == MR_OK)
        status = run_in(&files, out, runner, path, graph, inputs, err);
    /* A function may know only the model that it was written for. */
    if (runner->function.call && status != MR_OK && !mr_interrupted())
        status = MR_INVALID;
    run_files_free(&files);
    return status;
}

static mr_status produce(mr_tensor_map *out, mr_producer *producer, const mr_tensor_map *inputs,
                         mr_watch watch, mr_error *err)
{
    (void)watch; /* making a tensor an output would change how the runtime shares buffers */
    const runner_producer *self = (const runner_producer *)producer;
    mr_runner runner = self->runner;
    runner.step = producer->step;
    if (runner.step > 0 && !runner.residents)
        return mr_fail(err, MR_UNSUPPORTED,
                       "the model has state inside, which only a runner with --resident can carry "
                       "from step to step");
    return mr_runner_run(out, &runner, self->model_path, self->graph, inputs, err);
}

static void close_producer(mr_producer *producer)
{
    run_files_free(&((runner_producer *)producer)->files);
    free(producer);
}

mr_status mr_producer_open_runner(mr_producer **out, const mr_loaded_model *loaded,
                                  const mr_runner *runner, mr_error *err)
{
    MR_TRY(mr_adapter_check_format(runner->adapter, loaded->graph->format, err));
    if (runner->residents)
        MR_TRY(check_sequences(runner, loaded->graph, err));
    runner_producer *self = calloc(1, sizeof *self);
    if (!self)
        return mr_no_memory(err);
    self->producer =
        (mr_producer){.name = runner->command, .produce = produce, .close = close_producer};
    self->runner = *runner;
    self->runner.signature = loaded->signature;
    self->graph = loaded->graph;
    mr_status status = run_files_path(&self->model_path, &self->files, "model",
                                      mr_format_named(loaded->graph->format)->extension, err);
    if (status == MR_OK)
        status = mr_loaded_export(loaded, self->model_path, err);
    if (status == MR_OK)
        *out = &self->producer;
    else
        close_producer(&self->producer);
    return status;
}
