#include "verify/model/loaded.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/file.h"
#include "engine/infer/infer.h"
#include "import/model.h"
#include "import/test_folder.h"
#include "repo/db.h"
#include "verify/hazards/corrected.h"

enum {
    HAZARDS_NAMED = 5
};

static mr_status bind_and_infer(mr_loaded_model *loaded, const mr_load_options *options,
                                mr_error *err)
{
    for (size_t i = 0; i < options->binding_count; i++)
        if (!mr_graph_bind(loaded->graph, &options->bindings[i]))
            return mr_no_memory(err);
    loaded->rebound = options->binding_count > 0;
    const mr_status status = mr_graph_infer(loaded->graph, err);
    return status == MR_OK ? MR_OK : mr_fail_in(err, status, "%s", loaded->label);
}

static void add_binding_options(mr_text *words, const mr_binding *bindings, size_t count)
{
    mr_text binding = {0};
    for (const mr_binding *given = bindings; count-- > 0; given++) {
        mr_text_clear(&binding);
        mr_text_format(&binding, "%s=", given->name);
        for (int axis = 0; axis < given->shape.rank; axis++)
            mr_text_format(&binding, "%s%" PRId64, axis ? "," : "", given->shape.dims[axis]);
        words->failed |= binding.failed;
        mr_text_format(words, " --%s %s", given->is_shape ? "shape" : "dim",
                       mr_shell_quote(mr_text_string(&binding)).text);
    }
    mr_text_free(&binding);
}

static mr_status note_options(mr_loaded_model *loaded, mr_store *store,
                              const mr_load_options *options, mr_error *err)
{
    mr_text words = {0};
    if (options->target)
        mr_text_format(&words, " --target %s", mr_shell_quote(options->target).text);
    add_binding_options(&words, options->bindings, options->binding_count);
    loaded->store_path = store ? mr_db_path(store) : NULL;
    loaded->given_target =
        options->target ? mr_arena_string(&loaded->arena, options->target) : NULL;
    loaded->given_options =
        words.failed ? NULL : mr_arena_string(&loaded->arena, words.size ? words.bytes + 1 : "");
    mr_text_free(&words);
    const bool noted = loaded->given_options && (loaded->given_target || !options->target);
    return noted ? MR_OK : mr_no_memory(err);
}

static mr_status hand_over(mr_loaded_model **out, mr_loaded_model *loaded, mr_status status)
{
    if (status == MR_OK)
        *out = loaded;
    else
        mr_loaded_close(loaded);
    return status;
}

static mr_status open_own_target(mr_loaded_model *loaded, mr_error *err)
{
    mr_text definition = {0};
    mr_status status =
        mr_store_target_definition(&definition, loaded->store, loaded->version.target_id, err);
    if (status == MR_OK)
        status = mr_target_parse(&loaded->target, mr_text_string(&definition), loaded->label, err);
    mr_text_free(&definition);
    return status;
}

static mr_status load_version(mr_loaded_model *loaded, const mr_load_options *options,
                              mr_error *err)
{
    MR_TRY(note_options(loaded, loaded->store, options, err));
    MR_TRY(options->target ? mr_target_open(&loaded->target, loaded->store, options->target, err)
                           : open_own_target(loaded, err));
    if (options->target)
        mr_target_notice_dead_rules(loaded->target, options->observer);
    MR_TRY(mr_version_load(&loaded->graph, loaded->store, loaded->version.id, err));
    return options->binding_count > 0 ? bind_and_infer(loaded, options, err) : MR_OK;
}

mr_status mr_loaded_open(mr_loaded_model **out, mr_store *store, const mr_version *version,
                         const mr_load_options *options, mr_error *err)
{
    mr_loaded_model *loaded = calloc(1, sizeof *loaded);
    if (!loaded)
        return mr_no_memory(err);
    loaded->store = store;
    loaded->version = *version;
    loaded->label = loaded->version.label;
    return hand_over(out, loaded, load_version(loaded, options, err));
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

static mr_status read_file(mr_loaded_model *loaded, mr_store *store, const char *path,
                           const mr_load_options *options, mr_error *err)
{
    loaded->label = mr_arena_string(&loaded->arena, path);
    loaded->folder.model_path = loaded->label;
    if (!loaded->label)
        return mr_no_memory(err);
    MR_TRY(note_options(loaded, store, options, err));
    if (mr_path_is_folder(path))
        MR_TRY(mr_test_folder_read(&loaded->folder, &loaded->arena, path, err));
    MR_TRY(mr_model_read(&loaded->graph, &loaded->source, loaded->folder.model_path,
                         options->observer, err));
    const char *target = options->target ? options->target : getenv("MODELREPO_TARGET");
    if (!options->target && (!target || !*target))
        target = mr_format_named(loaded->graph->format)->target;
    MR_TRY(mr_target_open(&loaded->target, store, target, err));
    if (options->target)
        mr_target_notice_dead_rules(loaded->target, options->observer);

    const char *name = default_name(&loaded->arena, path);
    if (!name)
        return mr_no_memory(err);
    strncpy(loaded->version.model, name, MR_MAX_NAME_BYTES);
    loaded->version.number = 1;
    return bind_and_infer(loaded, options, err);
}

mr_status mr_loaded_open_file(mr_loaded_model **out, mr_store *store, const char *path,
                              const mr_load_options *options, mr_error *err)
{
    mr_loaded_model *loaded = calloc(1, sizeof *loaded);
    if (!loaded)
        return mr_no_memory(err);
    return hand_over(out, loaded, read_file(loaded, store, path, options, err));
}

mr_model_view mr_loaded_view(const mr_loaded_model *loaded, const mr_graph *graph)
{
    return (mr_model_view){graph, loaded->target, loaded->store, loaded->version.id,
                           &loaded->source};
}

static mr_status find_analysis(mr_loaded_model *loaded, bool remember, mr_error *err)
{
    const mr_version *version = &loaded->version;
    const mr_model_view model = mr_loaded_view(loaded, mr_loaded_whole(loaded));
    if (loaded->store && !loaded->rebound) {
        const mr_status status =
            mr_analysis_find(&loaded->analysis, loaded->store, version->id, loaded->target, err);
        if (status != MR_NOT_FOUND)
            return status;
        /* An overlay takes analyses, but not the definition of a target that the store lacks. */
        if (mr_store_overlaid(loaded->store) ? !loaded->given_target
                                             : remember && mr_store_writable(loaded->store))
            return mr_model_analyse(&loaded->analysis, &model, err);
    }
    return mr_model_analyse_apart(&loaded->analysis, &model, version->model, version->number, err);
}

/* The word that selects the model's target, or today's definition of it; NULL if there is none. */
static const char *target_word(const mr_loaded_model *loaded)
{
    const mr_target *own = loaded->target;
    mr_target *named = NULL;
    mr_target *today = NULL;
    mr_error unused;
    const bool selects = (mr_target_correction(&today, own, &unused) == MR_OK && today) ||
                         (mr_target_open(&named, loaded->store, own->name, &unused) == MR_OK &&
                          strcmp(named->definition, own->definition) == 0);
    mr_target_free(named);
    mr_target_free(today);
    return selects ? own->name : loaded->given_target;
}

/* `options` name the target and the bindings. The export goes into a new folder, so that it
 * replaces no file. */
static void spell_import(mr_text *line, const mr_loaded_model *loaded, const char *options)
{
    const mr_format *format = mr_format_named(loaded->graph->format);
    const char *extension = format->extension;
    mr_text words = {0};
    mr_text_format(&words, "-o \"$d/model%s\"", extension);
    mr_text_format(
        line, "(d=$(mktemp -d) && %s",
        mr_hint(loaded->store_path, "export", loaded->label, mr_text_string(&words)).text);
    mr_text_clear(&words);
    mr_text_format(&words, "\"$d/model%s\" --name %s %s%s", extension,
                   mr_shell_quote(loaded->version.model).text, options,
                   format->repaired_in_python ? "" : " --fix");
    mr_text_format(line, " && %s && rm -r \"$d\")",
                   mr_hint(loaded->store_path, "import", NULL, mr_text_string(&words)).text);
    line->failed |= words.failed;
    mr_text_free(&words);
}

static bool spell_remedy(mr_gap *gap, mr_loaded_model *loaded)
{
    const char *target = gap->remedy > MR_REMEDY_FIX ? target_word(loaded) : NULL;
    if (!target && gap->remedy != MR_REMEDY_FIX)
        return true;
    if (gap->remedy == MR_REMEDY_IMPORT_AGAIN && loaded->version.made_by != MR_BY_IMPORT &&
        !mr_format_named(loaded->graph->format)->write)
        return true; /* it cannot be exported */
    mr_text options = {0};
    mr_text line = {0};
    if (target)
        mr_text_format(&options, "--target %s", mr_shell_quote(target).text);
    if (loaded->rebound || gap->remedy == MR_REMEDY_IMPORT_AGAIN)
        add_binding_options(&options, mr_loaded_whole(loaded)->bindings,
                            (size_t)mr_loaded_whole(loaded)->binding_count);
    if (gap->remedy == MR_REMEDY_FIX)
        mr_text_add(&line, mr_loaded_repair_hint(loaded).text);
    else if (gap->remedy == MR_REMEDY_IMPORT_AGAIN)
        spell_import(&line, loaded, mr_text_string(&options));
    else
        mr_text_add(&line, mr_hint(loaded->store_path, gap->hazard_count ? "fix" : "check",
                                   loaded->label, mr_text_string(&options))
                               .text);
    if (!options.failed && !line.failed)
        gap->command = mr_arena_string(&loaded->arena, mr_text_string(&line));
    mr_text_free(&options);
    mr_text_free(&line);
    return gap->command != NULL;
}

static mr_status read_hazards(mr_loaded_model *loaded, mr_error *err)
{
    MR_TRY(mr_analysis_hazards(&loaded->hazards, &loaded->hazard_count, &loaded->arena,
                               &loaded->analysis, err));
    loaded->gaps = (mr_gaps){.arena = &loaded->arena};
    MR_TRY(mr_gaps_load(&loaded->gaps, &loaded->analysis, err));
    for (size_t i = 0; i < loaded->gaps.count; i++)
        if (!spell_remedy(&loaded->gaps.items[i], loaded))
            return mr_no_memory(err);
    for (size_t i = 0; i < loaded->hazard_count; i++)
        loaded->plan_fault_count += loaded->hazards[i].result < 0;
    mr_query q = mr_query_open(loaded->analysis.store,
                               "SELECT name FROM embedded_plan WHERE analysis_id = ?1",
                               MR_ARGS(mr_int(loaded->analysis.id)));
    const bool planned = mr_query_next(&q) || loaded->plan_fault_count > 0;
    loaded->plan_name = planned ? mr_arena_string(&loaded->arena, mr_column_text(&q, 0)) : NULL;
    return mr_query_finish(&q, planned && !loaded->plan_name ? mr_no_memory(err) : MR_OK, err);
}

static void forget_analysis(mr_loaded_model *loaded)
{
    if (loaded->analysis.store != loaded->store)
        mr_store_close(loaded->analysis.store);
    loaded->analysis = (mr_analysis){0};
}

mr_status mr_loaded_analyse(mr_loaded_model *loaded, bool remember, mr_error *err)
{
    if (loaded->analysis.store)
        return MR_OK;
    mr_status status = find_analysis(loaded, remember, err);
    if (status != MR_OK) {
        loaded->analysis = (mr_analysis){0};
        return mr_fail_in(err, status, "%s", loaded->label);
    }
    status = read_hazards(loaded, err);
    if (status != MR_OK)
        forget_analysis(loaded);
    return status;
}

mr_status mr_loaded_require_verified(mr_loaded_model *loaded, mr_error *err)
{
    MR_TRY(mr_loaded_analyse(loaded, false, err));
    const size_t count = loaded->hazard_count;
    if (count == 0)
        return MR_OK;

    const mr_graph *graph = mr_loaded_whole(loaded);
    mr_text list = {0};
    for (size_t i = 0; i < count && i < HAZARDS_NAMED; i++) {
        const mr_hazard *hazard = &loaded->hazards[i];
        const mr_node *writer = hazard->position < 0 ? NULL : graph->nodes[hazard->position];
        mr_text_format(&list, "\n%s at %.100s (%.40s)%s", hazard->kind,
                       writer ? mr_node_label(writer) : graph->tensors[hazard->tensor_id]->name,
                       writer ? writer->op : "no node",
                       hazard->certain ? "" : ", unless --dim rules it out");
    }
    if (count > HAZARDS_NAMED)
        mr_text_format(
            &list, "\nand %zu more; see: %s", count - HAZARDS_NAMED,
            mr_hint(loaded->store_path, "check", loaded->label, loaded->given_options).text);
    mr_error_set(err, "%s has %zu hazard%s under target %s, so it is not run:%s", loaded->label,
                 count, count == 1 ? "" : "s", loaded->target->name, mr_text_string(&list));
    mr_text_free(&list);
    return MR_UNVERIFIED;
}

mr_shell_text mr_loaded_repair_hint(const mr_loaded_model *loaded)
{
    const char *given = loaded->given_options ? loaded->given_options : "";
    if (loaded->store)
        return mr_hint(loaded->store_path, "fix", loaded->label, given);
    mr_error unused;
    const bool has_name = mr_model_name_check(loaded->version.model, &unused) == MR_OK;
    mr_text words = {0};
    mr_text_format(&words, "%s%s%s--fix", given, *given ? " " : "",
                   has_name ? "" : "--name model ");
    const mr_shell_text hint =
        mr_hint(loaded->store_path, "import", loaded->label, mr_text_string(&words));
    mr_text_free(&words);
    return hint;
}

void mr_loaded_close(mr_loaded_model *loaded)
{
    if (!loaded)
        return;
    forget_analysis(loaded);
    mr_graph_free(loaded->graph);
    mr_graph_free(loaded->whole);
    mr_source_close(&loaded->source);
    mr_target_free(loaded->target);
    mr_arena_free(&loaded->arena);
    free(loaded);
}
