#include "verify/model/loaded.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/file.h"
#include "engine/infer/infer.h"
#include "import/model.h"
#include "import/test_folder.h"

enum {
    HAZARDS_NAMED = 5
};

static mr_status bind_and_infer(mr_subject *subject, const mr_subject_options *options,
                                mr_error *err)
{
    for (size_t i = 0; i < options->binding_count; i++)
        if (!mr_graph_bind(subject->graph, &options->bindings[i]))
            return mr_no_memory(err);
    subject->rebound = options->binding_count > 0;
    const mr_status status = mr_graph_infer(subject->graph, err);
    return status == MR_OK ? MR_OK : mr_fail_in(err, status, "%s", subject->label);
}

static mr_status hand_over(mr_subject **out, mr_subject *subject, mr_status status)
{
    if (status == MR_OK)
        *out = subject;
    else
        mr_subject_close(subject);
    return status;
}

static mr_status open_own_target(mr_subject *subject, mr_error *err)
{
    mr_text definition = {0};
    mr_status status =
        mr_repo_target_definition(&definition, subject->repo, subject->version.target_id, err);
    if (status == MR_OK)
        status =
            mr_target_parse(&subject->target, mr_text_string(&definition), subject->label, err);
    mr_text_free(&definition);
    return status;
}

static mr_status load_version(mr_subject *subject, const mr_subject_options *options, mr_error *err)
{
    MR_TRY(options->target ? mr_target_open(&subject->target, subject->repo, options->target, err)
                           : open_own_target(subject, err));
    MR_TRY(mr_version_load(&subject->graph, subject->repo, subject->version.id, err));
    return options->binding_count > 0 ? bind_and_infer(subject, options, err) : MR_OK;
}

mr_status mr_subject_open(mr_subject **out, mr_repo *repo, const mr_version *version,
                          const mr_subject_options *options, mr_error *err)
{
    mr_subject *subject = calloc(1, sizeof *subject);
    if (!subject)
        return mr_no_memory(err);
    subject->repo = repo;
    subject->version = *version;
    subject->label = subject->version.label;
    return hand_over(out, subject, load_version(subject, options, err));
}

/* The name of the folder that `path` is or, if it is a file, lies in. */
static const char *folder_name(mr_arena *arena, const char *path, bool is_folder)
{
    const int length = (int)(is_folder ? strlen(path) : (size_t)(mr_path_base(path) - path));
    char *folder = mr_arena_format(arena, "%.*s", length ? length : 1, length ? path : ".");
    if (!folder)
        return NULL;
    for (size_t end = strlen(folder); end > 1 && folder[end - 1] == '/'; end--)
        folder[end - 1] = '\0';
    const char *name = mr_path_base(folder);
    if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0)
        return name;
    char *resolved = realpath(folder, NULL);
    name = resolved ? mr_arena_string(arena, mr_path_base(resolved)) : NULL;
    free(resolved);
    return name;
}

static const char *default_name(mr_arena *arena, const char *path)
{
    if (mr_path_is_folder(path))
        return folder_name(arena, path, true);
    const char *base = mr_path_base(path);
    const char *dot = strrchr(base, '.');
    const char *stem = mr_arena_copy(arena, base, dot > base ? (size_t)(dot - base) : strlen(base));
    if (!stem || (strcasecmp(stem, "model") != 0 && strcasecmp(stem, "test") != 0))
        return stem;
    const char *folder = folder_name(arena, path, false);
    return folder && !*folder ? stem : folder;
}

static mr_status read_file(mr_subject *subject, mr_repo *repo, const char *path,
                           const mr_subject_options *options, mr_error *err)
{
    subject->label = mr_arena_string(&subject->arena, path);
    subject->folder.model_path = subject->label;
    if (!subject->label)
        return mr_no_memory(err);
    if (mr_path_is_folder(path))
        MR_TRY(mr_test_folder_read(&subject->folder, &subject->arena, path, err));
    MR_TRY(mr_model_read(&subject->graph, &subject->source, subject->folder.model_path,
                         options->observer, err));
    const char *target =
        options->target ? options->target : mr_format_target(subject->graph->format);
    MR_TRY(mr_target_open(&subject->target, repo, target, err));

    const char *name = default_name(&subject->arena, path);
    if (!name)
        return mr_no_memory(err);
    strncpy(subject->version.model, name, MR_MAX_NAME_BYTES);
    subject->version.number = 1;
    return bind_and_infer(subject, options, err);
}

mr_status mr_subject_open_file(mr_subject **out, mr_repo *repo, const char *path,
                               const mr_subject_options *options, mr_error *err)
{
    mr_subject *subject = calloc(1, sizeof *subject);
    if (!subject)
        return mr_no_memory(err);
    return hand_over(out, subject, read_file(subject, repo, path, options, err));
}

static mr_status find_analysis(mr_subject *subject, bool remember, mr_error *err)
{
    const mr_version *version = &subject->version;
    if (subject->repo && !subject->rebound) {
        const mr_status status =
            mr_analysis_find(&subject->analysis, subject->repo, version->id, subject->target, err);
        if (status != MR_NOT_FOUND)
            return status;
        if (remember && mr_repo_writable(subject->repo))
            return mr_analyse(&subject->analysis, subject->repo, version->id, subject->graph,
                              subject->target, err);
    }
    return mr_analyse_apart(&subject->analysis, subject->graph, subject->target, version->model,
                            version->number, err);
}

static void forget_analysis(mr_subject *subject)
{
    if (subject->analysis.repo != subject->repo)
        mr_repo_close(subject->analysis.repo);
    subject->analysis = (mr_analysis){0};
}

mr_status mr_subject_analyse(mr_subject *subject, bool remember, mr_error *err)
{
    if (subject->analysis.repo)
        return MR_OK;
    mr_status status = find_analysis(subject, remember, err);
    if (status != MR_OK) {
        subject->analysis = (mr_analysis){0};
        return mr_fail_in(err, status, "%s", subject->label);
    }
    status = mr_analysis_hazards(&subject->hazards, &subject->hazard_count, &subject->arena,
                                 &subject->analysis, err);
    if (status != MR_OK)
        forget_analysis(subject);
    return status;
}

mr_status mr_subject_require_verified(mr_subject *subject, mr_error *err)
{
    MR_TRY(mr_subject_analyse(subject, false, err));
    const size_t count = subject->hazard_count;
    if (count == 0)
        return MR_OK;

    mr_text list = {0};
    for (size_t i = 0; i < count && i < HAZARDS_NAMED; i++) {
        const mr_hazard *hazard = &subject->hazards[i];
        const mr_node *writer = subject->graph->nodes[hazard->position];
        mr_text_format(&list, "\n%s at %.100s (%.40s)%s", hazard->kind, mr_node_label(writer),
                       writer->op, hazard->certain ? "" : ", unless --dim rules it out");
    }
    if (count > HAZARDS_NAMED)
        mr_text_format(&list, "\nand %zu more; see 'modelrepo check'", count - HAZARDS_NAMED);
    mr_error_set(err,
                 "%s has %zu hazard%s under target %s, so it is not run:%s\n"
                 "Repair it with 'modelrepo %s %s%s', choose another --target, or pass "
                 "--unverified to give every result its own buffer.",
                 subject->label, count, count == 1 ? "" : "s", subject->target->name,
                 mr_text_string(&list), subject->repo ? "fix" : "import", subject->label,
                 subject->repo ? "" : " --fix");
    mr_text_free(&list);
    return MR_UNVERIFIED;
}

void mr_subject_close(mr_subject *subject)
{
    if (!subject)
        return;
    forget_analysis(subject);
    mr_graph_free(subject->graph);
    mr_source_close(&subject->source);
    mr_target_free(subject->target);
    mr_arena_free(&subject->arena);
    free(subject);
}
