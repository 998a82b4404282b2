/* The patterns come first, for up to half of the budget. Random graphs then grow for as long as the
 * runtime gets them right, since a large graph tests more in one run and a small one is sooner
 * shrunk. */
#include "verify/hunt/hunt.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/random.h"
#include "verify/graphs/draw.h"
#include "verify/graphs/patterns.h"
#include "verify/hunt/duplicates.h"
#include "verify/hunt/note.h"
#include "verify/runner/resident.h"
#include "verify/trial/shrink.h"

enum {
    PATTERN_STRIDE = 7919, /* a prime above their count, so that a short hunt samples all kinds */
    MAX_STEPS = 8,
    MAX_GUISES = 12,
    MAX_DRAWS = 64,    /* for one graph, before the odds are ignored */
    FUTILE_RUNS = 200, /* without any outputs */
    NOTICE_SECONDS = 15
};

typedef struct hunter {
    mr_hunt *hunt;
    const mr_hunt_options *options;
    mr_runner runner;
    mr_tester tester;
    mr_odds odds;
    uint64_t random;
    size_t patterns_taken;
    double steps; /* of the next random graph */
    double started_at;
    double noticed_at;
    double slowest_seconds; /* of the runs that ended */
    int skipped_count;
    mr_error last_failure;
} hunter;

/* Such as a graph that the engine cannot run, or that the runner's files cannot hold. */
static bool spoils_one_graph(mr_status status)
{
    return status == MR_INVALID || status == MR_UNSUPPORTED;
}

static double share_spent(const hunter *h)
{
    const mr_hunt_options *o = h->options;
    return fmax(o->seconds > 0 ? (mr_now() - h->started_at) / o->seconds : 0,
                o->graphs > 0 ? (double)h->hunt->graph_count / (double)o->graphs : 0);
}

static void show_progress(hunter *h)
{
    enum {
        WHOLE = 1000
    };
    const mr_observer *observer = h->options->observer;
    char task[64];
    snprintf(task, sizeof task, "%" PRId64 " graphs, %zu bug%s", h->hunt->graph_count,
             h->hunt->bug_count, h->hunt->bug_count == 1 ? "" : "s");
    mr_progress(observer, task, (int64_t)(WHOLE * fmin(share_spent(h), 1)), WHOLE);
    if (observer && !observer->progress && mr_now() - h->noticed_at >= NOTICE_SECONDS) {
        h->noticed_at = mr_now();
        mr_notice(observer, "%s after %.0f s", task, h->noticed_at - h->started_at);
    }
}

static bool allows_nodes(hunter *h, const mr_graph *graph)
{
    for (int i = 0; i < graph->node_count; i++)
        if (!mr_odds_allow_node(&h->odds, graph->nodes[i]))
            return false;
    return true;
}

/* `out` is zeroed if this draw gave nothing worth running. */
static mr_status draw(mr_example *out, hunter *h, bool choosy, mr_error *err)
{
    const uint64_t seed = mr_random_bits(&h->random);
    const size_t pattern_count = mr_pattern_count();
    bool allowed;
    if (h->patterns_taken < pattern_count && share_spent(h) < 0.5) {
        const size_t place = (h->options->seed % pattern_count) + h->patterns_taken++;
        MR_TRY(mr_example_of_pattern(out, place * PATTERN_STRIDE, seed, err));
        allowed = out->graph && allows_nodes(h, out->graph);
    } else {
        const mr_draw_options options = {.max_steps = (int)h->steps,
                                         .allows = choosy ? mr_odds_allow_node : NULL,
                                         .context = &h->odds};
        MR_TRY(mr_example_draw(out, seed, &options, err));
        allowed = out->graph && mr_odds_allow_links(&h->odds, out->graph);
    }
    if (!allowed && choosy)
        mr_example_free(out);
    return MR_OK;
}

static const char *operators_of(mr_arena *arena, const mr_failure *failure, const char *between)
{
    mr_text text = {0};
    mr_add_operators(&text, failure->trial->graph, between);
    const char *copy = text.failed ? NULL : mr_arena_string(arena, mr_text_string(&text));
    mr_text_free(&text);
    return copy;
}

static const char *guise_of(mr_arena *arena, const mr_failure *failure)
{
    const char *symptom = mr_symptom_name(failure->trial->symptom.kind);
    const char *ops = operators_of(arena, failure, " ");
    return ops ? mr_arena_format(arena, "%s %s", symptom, ops) : NULL;
}

static mr_status add_duplicate(hunter *h, mr_bug *bug, mr_failure *failure, mr_error *err)
{
    mr_arena *arena = &h->hunt->arena;
    const char *name = guise_of(arena, failure);
    const char *first = guise_of(arena, &bug->failure);
    if (!name || !first)
        return mr_no_memory(err);
    bug->duplicate_count++;
    if (strcmp(name, first) != 0 && !mr_map_get(&bug->guise_names, name) &&
        bug->guise_names.count < MAX_GUISES) {
        mr_text_format(&bug->guises, "    %s: ", mr_symptom_name(failure->trial->symptom.kind));
        mr_add_listing(&bug->guises, failure->trial->graph, "; ");
        mr_text_add(&bug->guises, "\n");
        if (!mr_map_put(&bug->guise_names, arena, name, h->hunt))
            return mr_no_memory(err);
    }
    bool repairable;
    MR_TRY(mr_rules_learn(&repairable, &h->hunt->rules, failure, bug->folder, &h->tester, err));
    return mr_text_status(&bug->guises, err);
}

/* Takes the failure over. */
static mr_status add_bug(hunter *h, mr_failure *failure, mr_error *err)
{
    mr_hunt *hunt = h->hunt;
    const char *ops = operators_of(&hunt->arena, failure, "-");
    mr_bug bug = {
        .failure = *failure,
        .folder =
            ops ? mr_arena_format(&hunt->arena, "bug-%02zu-%.60s", hunt->bug_count + 1, ops) : NULL,
        .operators = operators_of(&hunt->arena, failure, ", "),
        .node_count = mr_trial_node_count(failure->trial)};
    if (!bug.folder || !bug.operators ||
        !mr_arena_grow(&hunt->arena, &hunt->bugs, hunt->bug_count, sizeof bug))
        return mr_no_memory(err);
    mr_bug *added = &hunt->bugs[hunt->bug_count];
    *added = bug;
    const mr_status saved = h->options->found(h->options->context, hunt, added, err);
    if (saved != MR_OK)
        return spoils_one_graph(saved) ? MR_IO : saved;
    hunt->bug_count++;
    *failure = (mr_failure){0};
    mr_notice(h->options->observer, "%s: %s", bug.folder,
              mr_symptom_name(bug.failure.trial->symptom.kind));
    return mr_rules_learn(&added->repairable, &hunt->rules, &added->failure, bug.folder, &h->tester,
                          err);
}

static mr_status examine(hunter *h, mr_failure *failure, mr_error *err)
{
    mr_hunt *hunt = h->hunt;
    mr_failure_kind kind;
    h->last_failure = failure->trial->symptom.what;
    /* Only a hang's first and last runs need wait for the whole time-out. */
    if (failure->trial->symptom.kind == MR_SYMPTOM_HANG && h->slowest_seconds > 0)
        h->runner.timeout_seconds = fmin(h->runner.timeout_seconds, 1 + 4 * h->slowest_seconds);
    MR_TRY(mr_failure_try_nodes(failure, &h->tester, &h->odds, err));
    for (size_t i = 0; i < hunt->bug_count; i++) {
        mr_bug *bug = &hunt->bugs[i];
        if (mr_plainly_repeats(&bug->failure, failure->trial)) {
            mr_tell_odds(&h->odds, bug->node_count > 1 ? bug->failure.trial : failure->trial);
            bug->duplicate_count++;
            return MR_OK;
        }
    }
    MR_TRY(mr_failure_examine(&kind, failure, &h->tester, &h->odds, err));
    /* A runner that has never worked is broken, which is no finding. */
    if (kind == MR_FAILURE_REFUSAL || !h->tester.ever_ran) {
        hunt->refused_count++;
        return MR_OK;
    }
    bool repeats = kind == MR_FAILURE_BUG;
    for (size_t i = 0; repeats && i < hunt->bug_count; i++)
        if (mr_same_bug(&hunt->bugs[i].failure, failure))
            return add_duplicate(h, &hunt->bugs[i], failure, err);
    h->runner.timeout_seconds = h->options->runner->timeout_seconds;
    if (repeats)
        MR_TRY(mr_failure_confirm(&repeats, failure, &h->tester, err));
    hunt->unrepeated_count += !repeats;
    return repeats ? add_bug(h, failure, err) : MR_OK;
}

static mr_status try_graph(hunter *h, mr_failure *f, mr_error *err)
{
    mr_example example = {0};
    for (int draws = 0; !example.graph; draws++)
        MR_TRY(draw(&example, h, draws < MAX_DRAWS, err));
    MR_TRY(mr_trial_of_example(&f->trial, &example, err));
    h->runner = *h->options->runner;
    const double started_at = mr_now();
    MR_TRY(mr_trial_run(f->trial, &h->tester, err));
    h->hunt->graph_count++;
    if (f->trial->symptom.kind != MR_SYMPTOM_HANG)
        h->slowest_seconds = fmax(h->slowest_seconds, mr_now() - started_at);
    const bool right = mr_gave_right_values(&f->trial->symptom);
    h->steps = fmin(fmax(h->steps + (right ? 0.05 : -0.5), 1), MAX_STEPS);
    if (!right)
        return examine(h, f, err);
    mr_tell_odds(&h->odds, f->trial);
    return MR_OK;
}

static mr_status name_runtime(mr_text *out, const mr_runner *runner, mr_error *err)
{
    mr_text_add(out, runner->command);
    if (runner->adapter) {
        mr_text_add(out, " ");
        MR_TRY(mr_resident_version(out, runner, err));
    }
    for (size_t i = 0; i < runner->options.count; i++)
        mr_text_format(out, "%s%s", i ? ", " : " with ", runner->options.items[i]);
    return mr_text_status(out, err);
}

mr_status mr_hunt_run(mr_hunt *out, const mr_hunt_options *options, mr_error *err)
{
    *out = (mr_hunt){0};
    /* Runtimes trade accuracy for speed, as in Winograd's convolution, and that is no bug. */
    hunter h = {.hunt = out,
                .options = options,
                .tester = {.runner = &h.runner,
                           .tolerance = {.kind = MR_TOLERANCE_MEASURED, .precision = MR_BF16},
                           .floor = 2 * MR_GROSS_ERROR,
                           .negligible = 2 * MR_GROSS_ERROR,
                           .deadline = mr_deadline_after(options->seconds)},
                .odds.random = ~options->seed,
                .random = options->seed,
                .steps = 1,
                .last_failure = {"the time was up before its first answer"}};
    h.started_at = h.noticed_at = mr_now();
    mr_status status = name_runtime(&out->runtime, options->runner, err);
    while (status == MR_OK && share_spent(&h) < 1 &&
           (h.tester.ever_ran || h.tester.run_count < FUTILE_RUNS)) {
        mr_failure failure = {0};
        status = try_graph(&h, &failure, err);
        mr_trial_free(failure.trial);
        if (spoils_one_graph(status) && h.tester.ever_ran &&
            ++h.skipped_count <= out->graph_count) {
            mr_notice(options->observer, "a graph is left out: %s", err->message);
            status = MR_OK;
        }
        show_progress(&h);
    }
    mr_progress(options->observer, "", 1, 1);
    mr_odds_free(&h.odds);
    out->run_count = h.tester.run_count;
    if (status != MR_LIMIT || !h.tester.exhausted)
        MR_TRY(status);
    return h.tester.ever_ran ? MR_OK
                             : mr_fail(err, MR_INVALID, "the runtime ran none of the graphs: %s",
                                       h.last_failure.message);
}

void mr_hunt_free(mr_hunt *hunt)
{
    for (size_t i = 0; i < hunt->bug_count; i++) {
        mr_trial_free(hunt->bugs[i].failure.trial);
        mr_text_free(&hunt->bugs[i].guises);
    }
    mr_rules_free(&hunt->rules);
    mr_text_free(&hunt->runtime);
    mr_arena_free(&hunt->arena);
    *hunt = (mr_hunt){0};
}
