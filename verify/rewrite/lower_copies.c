/* Choosing how to spell copies. A target says which operator copies, but its own rules may make
 * that operator a view, so the spelled graph is analysed like any other and the next spelling is
 * tried while hazards remain. */
#include "verify/rewrite/lower_copies.h"

#include <string.h>

#include "repo/db.h"
#include "repo/version.h"
#include "verify/rewrite/spell_nodes.h"

typedef struct spelled {
    mr_graph *graph;
    mr_hazard *hazards;
    size_t hazard_count;
} spelled;

typedef struct search {
    const mr_graph *graph;
    const mr_target *target;
    mr_store *scratch;
    mr_arena *arena;
    mr_spelling own;
    mr_spelling first_other; /* those from here on may be tried instead */
} search;

bool mr_graph_has_copies(const mr_graph *graph)
{
    for (int i = 0; i < graph->node_count; i++)
        if (mr_node_is_copy(graph->nodes[i]))
            return true;
    return false;
}

/* The target's word counts only in ONNX. A runtime that limits its own copy to some ranks is not
 * trusted with another's. */
static mr_status list_spellings(search *s, mr_error *err)
{
    const char *format = s->graph->format;
    if (strcmp(format, "onnx") == 0) {
        s->own = strcmp(s->target->copy, "Concat") == 0     ? MR_SPELL_CONCAT
                 : strcmp(s->target->copy, "Identity") == 0 ? MR_SPELL_IDENTITY
                                                            : MR_SPELL_SLICE;
        s->first_other = s->target->copy_ranks ? MR_SPELL_IDENTITY : MR_SPELL_SLICE;
    } else if (strcmp(format, "sadl") == 0) {
        s->own = MR_SPELL_SLICE;
        s->first_other = MR_SPELL_IDENTITY;
    } else if (strcmp(format, "tflite") == 0) {
        s->own = MR_SPELL_CONCAT;
        s->first_other = MR_SPELLING_COUNT;
    } else if (strcmp(format, "pt2") == 0) {
        return mr_fail(err, MR_UNSUPPORTED,
                       "a repaired PyTorch model cannot be written as .pt2; check the imported "
                       "version to see what to change in the Python, and run torch.export again");
    } else {
        return mr_fail(err, MR_UNSUPPORTED, "a copy cannot be written in the format '%s'", format);
    }
    return MR_OK;
}

static bool may_share(const mr_target *target, const char *op)
{
    for (size_t r = 0; r < target->rule_count; r++) {
        const mr_rule *rule = &target->rules[r];
        const bool shares = rule->effect != MR_RULE_NONE && rule->effect != MR_RULE_COPY;
        for (size_t i = 0; shares && i < rule->op_count; i++)
            if (strcmp(rule->ops[i], op) == 0 || strcmp(rule->ops[i], "*") == 0)
                return true;
    }
    return false;
}

/* Leaves nothing in the store. After a failure the store is of no more use. */
static mr_status find_hazards(spelled *out, const search *s, mr_error *err)
{
    mr_new_version spec = {.model = "spelled", .made_by = MR_BY_IMPORT, .graph = out->graph};
    mr_version version;
    mr_analysis analysis;
    MR_TRY(mr_db_run(s->scratch, "SAVEPOINT spelling", MR_NO_ARGS, err));
    MR_TRY(mr_store_put_target(&spec.target_id, s->scratch, s->target->name, s->target->definition,
                               err));
    MR_TRY(mr_version_add(&version, NULL, s->scratch, &spec, err));
    MR_TRY(mr_analyse(&analysis, s->scratch, version.id, out->graph, s->target, err));
    MR_TRY(mr_analysis_hazards(&out->hazards, &out->hazard_count, s->arena, &analysis, err));
    return mr_db_run(s->scratch, "ROLLBACK TO spelling; RELEASE spelling", MR_NO_ARGS, err);
}

/* The caller frees out->graph even on failure. */
static mr_status try_spelling(spelled *out, const search *s, mr_spelling spelling, mr_error *err)
{
    int *stands_for = NULL;
    const mr_spell_options options = {.spelling = spelling,
                                      .ranks = spelling == s->own ? s->target->copy_ranks : 0,
                                      .expand_copies = !may_share(s->target, "Expand") &&
                                                       !may_share(s->target, "Tile")};
    MR_TRY(mr_spell_nodes(&out->graph, &stands_for, s->arena, s->graph, &options, err));
    MR_TRY(find_hazards(out, s, err));
    for (size_t i = 0; i < out->hazard_count; i++)
        out->hazards[i].position = stands_for[out->hazards[i].position];
    return MR_OK;
}

/* The caller frees best->graph even on failure. */
static mr_status choose(spelled *best, search *s, mr_error *err)
{
    MR_TRY(list_spellings(s, err));
    MR_TRY(try_spelling(best, s, s->own, err));
    for (mr_spelling next = s->first_other; best->hazard_count && next < MR_SPELLING_COUNT;
         next++) {
        if (next == s->own)
            continue;
        spelled other = {0};
        const mr_status status = try_spelling(&other, s, next, err);
        const bool better = status == MR_OK && other.hazard_count < best->hazard_count;
        mr_graph_free(better ? best->graph : other.graph);
        MR_TRY(status);
        if (better)
            *best = other;
    }
    return MR_OK;
}

mr_status mr_lower_copies(mr_graph **out, const mr_graph *graph, const mr_target *target,
                          mr_error *err)
{
    mr_arena arena = {0};
    search s = {.graph = graph, .target = target, .arena = &arena};
    spelled best = {0};
    int *stands_for = NULL;
    mr_status status = MR_OK;
    if (!mr_graph_has_copies(graph)) {
        status =
            mr_spell_nodes(&best.graph, &stands_for, &arena, graph, &(mr_spell_options){0}, err);
    } else {
        status = mr_store_open_scratch(&s.scratch, err);
        if (status == MR_OK)
            status = mr_store_begin(s.scratch, err);
        if (status == MR_OK)
            status = choose(&best, &s, err);
    }
    mr_store_close(s.scratch);
    mr_arena_free(&arena);
    if (status == MR_OK)
        *out = best.graph;
    else
        mr_graph_free(best.graph);
    return status;
}

mr_status mr_lowered_hazards(mr_hazard **out, size_t *count, mr_arena *arena, mr_store *scratch,
                             const mr_graph *graph, const mr_target *target, mr_error *err)
{
    search s = {.graph = graph, .target = target, .scratch = scratch, .arena = arena};
    spelled best = {0};
    /* A changed PyTorch model stays in the store, so its copies are never spelled. */
    const mr_status status = strcmp(graph->format, "pt2") == 0 ? MR_OK : choose(&best, &s, err);
    mr_graph_free(best.graph);
    *out = best.hazards;
    *count = best.hazard_count;
    return status;
}
