#include "api/guard.h"

#include <fnmatch.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "import/common/external.h"
#include "import/model.h"

typedef struct kept_file {
    const char *path;
    const char *what; /* follows "PATH is" */
} kept_file;

typedef struct guard {
    kept_file *kept;
    size_t kept_count;
    const char *model_path; /* whose data is being listed */
    mr_arena arena;
} guard;

static const char an_input[] = "also an input of this command";

/* Either string is NULL if there was no memory for it. */
static mr_status keep(guard *g, const char *path, const char *what, mr_error *err)
{
    if (!path || !what || !mr_arena_grow(&g->arena, &g->kept, g->kept_count, sizeof *g->kept))
        return mr_no_memory(err);
    g->kept[g->kept_count++] = (kept_file){path, what};
    return MR_OK;
}

typedef mr_status file_visit(guard *g, const char *path, mr_error *err);

static mr_status each_file(guard *g, mr_job_path files, file_visit *visit, mr_error *err)
{
    if (!files.path)
        return MR_OK;
    if (!files.below || !mr_path_is_folder(files.path))
        return visit(g, files.path, err);
    mr_text pattern = {0};
    for (const char *at = files.path; *at; at++)
        mr_text_format(&pattern, "%s%c", strchr("\\*?[", *at) ? "\\" : "", *at);
    mr_text_format(&pattern, "/%s", files.below);
    glob_t found = {0};
    mr_status status = mr_text_status(&pattern, err);
    if (status == MR_OK && glob(pattern.bytes, 0, NULL, &found) == GLOB_NOSPACE)
        status = mr_no_memory(err);
    for (size_t i = 0; status == MR_OK && i < found.gl_pathc; i++) {
        const char *path = mr_arena_string(&g->arena, found.gl_pathv[i]);
        status = path ? visit(g, path, err) : mr_no_memory(err);
    }
    globfree(&found);
    mr_text_free(&pattern);
    return status;
}

static mr_status keep_input(guard *g, const char *path, mr_error *err)
{
    return mr_path_is_file(path) ? keep(g, path, an_input, err) : MR_OK;
}

static mr_status keep_location(void *context, const char *location, mr_error *err)
{
    guard *g = context;
    const char *path = mr_data_path(&g->arena, g->model_path, location);
    if (path && g->kept_count > 0 && strcmp(path, g->kept[g->kept_count - 1].path) == 0)
        return MR_OK;
    return keep(g, path, mr_arena_format(&g->arena, "external data of %s", g->model_path), err);
}

static mr_status keep_data(guard *g, const char *model_path, mr_error *err)
{
    mr_stream *stream = NULL;
    g->model_path = model_path;
    mr_status status = mr_stream_open_file(&stream, model_path, err);
    if (status == MR_OK)
        status = mr_model_list_data(stream, keep_location, g, err);
    mr_stream_close(stream);
    return status == MR_NO_MEMORY ? status : MR_OK; /* what is no model has no data */
}

static mr_status keep_model(guard *g, const char *path, mr_error *err)
{
    MR_TRY(keep_input(g, path, err));
    return mr_path_is_file(path) ? keep_data(g, path, err) : MR_OK;
}

/* SQLite puts its journals beside the file itself, and deletes whatever has their names. */
static mr_status keep_store(guard *g, const mr_workspace *workspace, mr_error *err)
{
    static const char *const suffixes[] = {"-journal", "-wal", "-shm"};
    const char *path = mr_workspace_store_file(workspace);
    if (!path)
        return MR_OK;
    char *resolved = realpath(path, NULL);
    mr_status status = keep(g, path, "the store itself", err);
    for (size_t i = 0; status == MR_OK && i < MR_COUNT(suffixes); i++)
        status =
            keep(g, mr_arena_format(&g->arena, "%s%s", resolved ? resolved : path, suffixes[i]),
                 "the store's journal", err);
    free(resolved);
    return status;
}

static mr_status keep_words(guard *g, const char *command, mr_error *err)
{
    while (*command) {
        const bool quoted = *command == '\'' || *command == '"';
        const size_t size = quoted ? strcspn(command + 1, (char[]){*command, '\0'})
                                   : strcspn(command, " \t\n'\"=;<>|&()");
        const char *word = mr_arena_copy(&g->arena, command + quoted, size);
        MR_TRY(word ? keep_input(g, word, err) : mr_no_memory(err));
        command += quoted + size;
        command += *command != '\0';
    }
    return MR_OK;
}

static mr_status keep_inputs(guard *g, const mr_job_files *job, mr_error *err)
{
    const mr_loaded_model *loaded = job->loaded;
    for (size_t i = 0; loaded && i < loaded->source.count; i++)
        MR_TRY(keep_input(g, loaded->source.files[i].stream->name, err));
    const char *target = loaded ? loaded->given_target : job->target;
    if (target)
        MR_TRY(keep_input(g, target, err));
    for (size_t i = 0; i < job->refs.count; i++)
        if (strpbrk(job->refs.items[i], "./"))
            MR_TRY(
                each_file(g, (mr_job_path){job->refs.items[i], "model.*", false}, keep_model, err));
    for (size_t i = 0; i < job->rules.count; i++)
        MR_TRY(keep_input(g, job->rules.items[i], err));
    MR_TRY(each_file(g, job->input, keep_input, err));
    return job->runner ? keep_words(g, job->runner, err) : MR_OK;
}

static mr_status refuse(const char *path, const char *what, mr_error *err)
{
    return mr_fail(err, MR_INVALID, "%s is %s; choose another output", path, what);
}

/* A pipe or a device loses nothing by being written. */
static mr_status refuse_kept(guard *g, const char *path, mr_error *err)
{
    if (mr_path_exists(path) && !mr_path_is_file(path))
        return MR_OK;
    for (size_t i = 0; i < g->kept_count; i++)
        if (mr_path_same_file(path, g->kept[i].path))
            return refuse(path, g->kept[i].what, err);

    static const char sqlite_magic[] = "SQLite format 3";
    char head[sizeof sqlite_magic] = "";
    mr_stream *stream = NULL;
    if (mr_stream_open_file(&stream, path, err) == MR_OK)
        (void)mr_stream_read(head, stream, 0, sizeof head, err);
    mr_stream_close(stream);
    return memcmp(head, sqlite_magic, sizeof head) == 0 ? refuse(path, "a database", err) : MR_OK;
}

/* A model that cannot be read, for want of its data say, is known by its extension. */
static mr_status refuse_model(guard *g, const char *path, mr_error *err)
{
    (void)g;
    if (!mr_path_is_file(path))
        return MR_OK;
    mr_graph *graph = NULL;
    mr_source source = {0};
    const mr_status status =
        mr_has_model_extension(path) ? MR_OK : mr_model_read(&graph, &source, path, NULL, err);
    mr_graph_free(graph);
    mr_source_close(&source);
    if (status == MR_OK)
        return refuse(path, "a model", err);
    return status == MR_NO_MEMORY ? status : MR_OK;
}

static mr_status keep_data_of_others(guard *g, const char *path, mr_error *err)
{
    return mr_has_model_extension(path) && mr_path_is_file(path) ? keep_data(g, path, err) : MR_OK;
}

/* Neither need exist yet, so a folder's files are matched by name. */
static mr_status refuse_clash(guard *g, mr_job_path one, mr_job_path other, mr_error *err)
{
    if (!one.path || !other.path || (mr_path_exists(one.path) && !mr_path_is_file(one.path)))
        return MR_OK;
    const char *base = mr_path_base(one.path);
    const char *folder =
        base == one.path ? "." : mr_arena_copy(&g->arena, one.path, (size_t)(base - one.path));
    if (!folder)
        return mr_no_memory(err);
    const bool within =
        other.below && fnmatch(other.below, base, 0) == 0 && mr_path_same_file(folder, other.path);
    if (within || (*base && mr_path_same_file(one.path, other.path)))
        return refuse(one.path, "also another output of this command", err);
    return MR_OK;
}

static mr_status check_output(guard *g, const mr_job_files *job, size_t index, mr_error *err)
{
    const mr_job_path output = job->outputs[index];
    if (output.path && mr_path_is_file(output.path)) {
        const char *folder = mr_data_path(&g->arena, output.path, ".");
        MR_TRY(folder ? each_file(g, (mr_job_path){folder, "*", false}, keep_data_of_others, err)
                      : mr_no_memory(err));
    }
    MR_TRY(each_file(g, output, refuse_kept, err));
    if (!output.is_model)
        MR_TRY(each_file(g, output, refuse_model, err));
    /* Outputs that share their `path` string are several patterns for one folder. */
    for (size_t i = 0; i < MR_COUNT(job->outputs); i++)
        if (job->outputs[i].path != output.path)
            MR_TRY(refuse_clash(g, output, job->outputs[i], err));
    return MR_OK;
}

mr_status mr_guard_outputs(const mr_workspace *workspace, const mr_job_files *job, mr_error *err)
{
    if (!job->outputs[0].path && !job->outputs[1].path)
        return MR_OK;
    guard g = {0};
    mr_status status = keep_store(&g, workspace, err);
    if (status == MR_OK)
        status = keep_inputs(&g, job, err);
    for (size_t i = 0; status == MR_OK && i < MR_COUNT(job->outputs); i++)
        status = check_output(&g, job, i, err);
    mr_arena_free(&g.arena);
    return status;
}

mr_status mr_guard_store(const mr_workspace *workspace, const char *path, mr_error *err)
{
    guard g = {0};
    mr_status status = keep_store(&g, workspace, err);
    if (status == MR_OK)
        status = refuse_kept(&g, path, err);
    mr_arena_free(&g.arena);
    return status;
}
