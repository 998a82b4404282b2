/* The steps of a probe:
 *
 *   1. Each operator alone: is it supported, and is its kernel right?
 *   2. Each as a writer, in the plots that need no view.
 *   3. Views. A view shows only through a writer, and a writer with a guard may show only through a
 *      view, so all pairs are tried until one goes wrong. That writer then tests the other views.
 *   4. Each writer that did damage, in all plots, from which its guard follows.
 *   5. The spellings of a copy.
 *
 * A runtime whose guard never fails cannot be told from one that shares nothing, and need not be.
 */
#include "verify/probe/learn.h"

#include <string.h>

#include "engine/op/op.h"
#include "verify/probe/guard.h"

enum {
    STEPS = 5,
    CONFIRM_TRIES = 3
};

/* One operator with one of its operands, and what it did in each plot of the playbook. */
typedef struct suspect {
    mr_scene scene; /* without a plot */
    bool wrong_kernel;
    bool fragile; /* it made the runner fail, which costs runs, so it is tried no further */
    mr_sight sights[MR_MAX_PLOTS];
} suspect;

/* What may stay undecided about an operator. */
typedef enum doubt {
    DOUBT_FLAKY,
    DOUBT_FRAGILE,
    DOUBT_GUARD,
    DOUBT_KINDS
} doubt;

static const char *const doubt_texts[DOUBT_KINDS] = {
    [DOUBT_FLAKY] = "went wrong among other probes but not alone, so the runner may be flaky",
    [DOUBT_FRAGILE] = "damage makes the runner fail, so the guard was not probed through views",
    [DOUBT_GUARD] = "no known guard explains some probes that went right; the target reports those",
};

typedef struct learner {
    mr_lesson *lesson;
    const char *evidence_folder;
    mr_lab lab;
    mr_playbook book;
    mr_sight *alone; /* by actor */
    const mr_actor *neutral;
    suspect *suspects;
    size_t suspect_count;
    mr_scene cure_test; /* a scene that a real copy must cure; no writer if there is none */
    bool assumed_constants;
    mr_words doubted[DOUBT_KINDS]; /* operators */
    mr_arena scratch;
} learner;

typedef bool plot_test(const mr_plot *plot);

static bool is_direct(const mr_plot *plot)
{
    return plot->depth == 0 && plot->side == MR_SIDE_NONE;
}

/* Some runtimes cannot give a constant as an output, and each failed run costs several more. So
 * only a writer that has already done damage is put through that. */
static bool is_opening(const mr_plot *plot)
{
    return is_direct(plot) && !(plot->root == MR_ROOT_CONSTANT && mr_plot_outputs_root(plot));
}

/* A few plots in which damage can come only through a view, and one of which defeats each guard. */
static bool is_telling(const mr_plot *plot)
{
    const bool plain = plot->root == MR_ROOT_RESULT && !plot->read_earlier &&
                       !plot->result_is_output && plot->depth < MR_MAX_VIEW_DEPTH;
    return plain && (plot->side == MR_SIDE_NONE ? plot->victim < plot->depth
                                                : plot->side == MR_SIDE_BEFORE && plot->depth == 0);
}

static bool is_any(const mr_plot *plot)
{
    return plot != NULL;
}

static mr_status add_word(mr_lesson *lesson, mr_words *words, const char *word, mr_error *err)
{
    for (size_t i = 0; word && i < words->count; i++)
        if (strcmp(words->items[i], word) == 0)
            return MR_OK;
    if (!word || !mr_arena_grow(&lesson->arena, &words->items, words->count, sizeof word))
        return mr_no_memory(err);
    words->items[words->count++] = word;
    return MR_OK;
}

#define UNDECIDED(l, err, ...)                     \
    add_word((l)->lesson, &(l)->lesson->undecided, \
             mr_arena_format(&(l)->lesson->arena, __VA_ARGS__), (err))

static mr_scene scene_of(const learner *l, const suspect *s, size_t plot)
{
    mr_scene scene = s->scene;
    scene.plot = l->book.plots[plot];
    return scene;
}

/* The first plot from `from` on in which the suspect did damage; the book's count if none. */
static size_t first_wrong(const learner *l, const suspect *s, size_t from)
{
    while (from < l->book.count && s->sights[from] != MR_SEEN_WRONG)
        from++;
    return from;
}

static bool did_damage(const learner *l, const suspect *s)
{
    return first_wrong(l, s, 0) < l->book.count;
}

/* A failure of the runner counts as damage where the writer ran well before and nothing else is
 * new in the scene. */
static void note_sight(suspect *s, const mr_plot *plot, mr_sight *sight)
{
    if (*sight != MR_SEEN_BROKEN)
        return;
    const bool blamed = is_direct(plot) && plot->root == MR_ROOT_RESULT;
    s->fragile |= blamed && plot->need <= MR_VICTIM_OUTPUT;
    *sight = blamed ? MR_SEEN_WRONG : MR_SEEN_NOTHING;
}

/* Runs the plots that pass `wanted` and are new, for these suspects or only for the guilty ones. */
static mr_status watch(learner *l, suspect *suspects, size_t count, plot_test *wanted,
                       bool only_guilty, mr_error *err)
{
    mr_arena_reset(&l->scratch);
    const size_t most = count * l->book.count;
    mr_scene *scenes = mr_arena_buffer(&l->scratch, most, sizeof *scenes);
    mr_sight *sights = mr_arena_buffer(&l->scratch, most, sizeof *sights);
    size_t *places = mr_arena_buffer(&l->scratch, most, sizeof *places);
    if (!scenes || !sights || !places)
        return mr_no_memory(err);
    size_t scene_count = 0;
    for (size_t i = 0; i < count; i++) {
        const suspect *s = &suspects[i];
        const bool left_out = s->fragile || (only_guilty && !did_damage(l, s));
        for (size_t plot = 0; plot < l->book.count && !left_out; plot++) {
            const mr_plot *p = &l->book.plots[plot];
            if (!wanted(p) || s->sights[plot] != MR_SEEN_NOTHING ||
                (s->wrong_kernel && p->need >= MR_VICTIM_NOTHING))
                continue;
            places[scene_count] = i * MR_MAX_PLOTS + plot;
            scenes[scene_count++] = scene_of(l, s, plot);
        }
    }
    MR_TRY(mr_lab_watch(sights, &l->lab, scenes, scene_count, err));
    for (size_t i = 0; i < scene_count; i++) {
        suspect *s = &suspects[places[i] / MR_MAX_PLOTS];
        note_sight(s, &scenes[i].plot, &sights[i]);
        s->sights[places[i] % MR_MAX_PLOTS] = sights[i];
    }
    return MR_OK;
}

static mr_status try_alone(learner *l, mr_error *err)
{
    mr_scene *scenes = mr_arena_alloc(&l->scratch, mr_actor_count, sizeof *scenes);
    l->alone = mr_arena_alloc(&l->lesson->arena, mr_actor_count, sizeof *l->alone);
    if (!scenes || !l->alone)
        return mr_no_memory(err);
    const mr_plot bare = {
        .root = MR_ROOT_INPUT, .need = MR_VICTIM_NOTHING, .result_is_output = true};
    for (size_t i = 0; i < mr_actor_count; i++)
        scenes[i] = (mr_scene){bare, &mr_actors[i], .slot = mr_actor_first_slot(&mr_actors[i])};
    MR_TRY(mr_lab_watch(l->alone, &l->lab, scenes, mr_actor_count, err));
    for (size_t i = 0; i < mr_actor_count; i++)
        if (l->alone[i] != MR_SEEN_RIGHT)
            MR_TRY(
                add_word(l->lesson,
                         l->alone[i] == MR_SEEN_WRONG ? &l->lesson->wrong : &l->lesson->unsupported,
                         mr_actors[i].op, err));
    return MR_OK;
}

/* The first of these that works and does no damage itself, else the first that works. */
static mr_status choose_neutral(learner *l, mr_error *err)
{
    static const char *const choices[] = {"MatMul", "Tanh", "Neg", "Softsign", "Sigmoid", "Abs"};
    for (size_t i = 0; i < MR_COUNT(choices); i++) {
        const mr_actor *actor = mr_actor_named(choices[i]);
        if (l->alone[actor - mr_actors] != MR_SEEN_RIGHT)
            continue;
        suspect trial = {.scene = {.writer = actor, .neutral = actor}};
        MR_TRY(watch(l, &trial, 1, is_opening, false, err));
        if (!l->neutral || !did_damage(l, &trial))
            l->neutral = actor;
        if (!did_damage(l, &trial))
            return MR_OK;
    }
    if (l->neutral)
        return UNDECIDED(l, err,
                         "%s builds the probes but does damage itself, so guards may be "
                         "reported weaker than they are",
                         l->neutral->op);
    return mr_fail(err, MR_INVALID,
                   "the runner gets none of MatMul, Tanh, Neg and the like right%s%s",
                   *l->lab.complaint.message ? ": " : "", l->lab.complaint.message);
}

static mr_status list_suspects(learner *l, mr_error *err)
{
    l->suspects = mr_arena_alloc(&l->lesson->arena, 2 * mr_actor_count, sizeof(suspect));
    if (!l->suspects)
        return mr_no_memory(err);
    for (size_t i = 0; i < mr_actor_count; i++) {
        const mr_actor *actor = &mr_actors[i];
        const bool runs = l->alone[i] == MR_SEEN_RIGHT || l->alone[i] == MR_SEEN_WRONG;
        for (int slot = mr_actor_first_slot(actor); runs && slot < mr_actor_end_slot(actor); slot++)
            /* A runtime may turn to the second operand only when it cannot have the first. */
            l->suspects[l->suspect_count++] =
                (suspect){.scene = {.writer = actor,
                                    .slot = slot,
                                    .neutral = l->neutral,
                                    .other_is_busy = slot > mr_actor_first_slot(actor)},
                          .wrong_kernel = l->alone[i] == MR_SEEN_WRONG};
    }
    return MR_OK;
}

/* A writer that goes wrong only when its result is larger than the operand has sound guards. If it
 * still does when those must stop the write, then it is the kernel that cannot broadcast. */
static mr_status clear_if_broadcasting_fails(learner *l, suspect *s, mr_error *err)
{
    const size_t plot = first_wrong(l, s, 0);
    if (plot == l->book.count || l->book.plots[plot].need != MR_VICTIM_ROOM ||
        first_wrong(l, s, plot + 1) < l->book.count)
        return MR_OK;
    mr_scene control = scene_of(l, s, plot);
    mr_sight sight;
    control.operand_is_busy = true;
    MR_TRY(mr_lab_watch(&sight, &l->lab, &control, 1, err));
    if (sight != MR_SEEN_WRONG && sight != MR_SEEN_BROKEN)
        return MR_OK;
    s->sights[plot] = MR_SEEN_NOTHING;
    mr_lesson *lesson = l->lesson;
    return add_word(lesson, sight == MR_SEEN_WRONG ? &lesson->wrong : &lesson->unsupported,
                    mr_arena_format(&lesson->arena, "broadcasting %s", control.writer->op), err);
}

/* Adds the flaw if one of the suspect's wrong plots goes wrong by itself too. */
static mr_status convict(learner *l, const suspect *s, mr_flaw flaw, mr_error *err)
{
    mr_arena *arena = &l->lesson->arena;
    const bool is_view = flaw.effect == MR_RULE_VIEW;
    flaw.evidence = is_view ? mr_arena_format(arena, "%s-view", flaw.op)
                            : mr_arena_format(arena, "%s-%d", flaw.op, flaw.slot);
    const char *folder =
        flaw.evidence ? mr_arena_format(arena, "%s/%s", l->evidence_folder, flaw.evidence) : NULL;
    if (!folder || !flaw.when ||
        !mr_arena_grow(arena, &l->lesson->flaws, l->lesson->flaw_count, sizeof flaw))
        return mr_no_memory(err);

    size_t plot = first_wrong(l, s, 0);
    for (int tries = 0; tries < CONFIRM_TRIES && plot < l->book.count; tries++) {
        const mr_scene scene = scene_of(l, s, plot);
        bool confirmed;
        bool overwritten;
        MR_TRY(mr_lab_confirm(&confirmed, &overwritten, &l->lab, &scene, folder, err));
        plot = first_wrong(l, s, plot + 1);
        if (!confirmed)
            continue;
        const bool has_victim = scene.plot.need <= MR_VICTIM_OUTPUT;
        if (flaw.effect == MR_RULE_OVERWRITE && has_victim && !overwritten) {
            flaw.effect = MR_RULE_TAKE;
            flaw.vouch = false;
        }
        if (!l->cure_test.writer && has_victim && !is_view)
            l->cure_test = scene;
        l->lesson->flaws[l->lesson->flaw_count++] = flaw;
        return MR_OK;
    }
    return add_word(l->lesson, &l->doubted[DOUBT_FLAKY], flaw.op, err);
}

static bool may_be_view(const learner *l, const suspect *s)
{
    return s->scene.writer->form >= MR_FORM_SAME && !s->wrong_kernel && !did_damage(l, s);
}

/* Gives every suspect this view, and finds one that does damage through it. */
static mr_status try_view_with_all(const suspect **found, learner *l, const mr_actor *view,
                                   mr_error *err)
{
    for (size_t i = 0; i < l->suspect_count; i++) {
        l->suspects[i].scene.view = view;
        for (size_t plot = 0; plot < l->book.count; plot++)
            if (!is_direct(&l->book.plots[plot]))
                l->suspects[i].sights[plot] = MR_SEEN_NOTHING;
    }
    MR_TRY(watch(l, l->suspects, l->suspect_count, is_telling, false, err));

    /* The one that is wrong most often, and at best fits with any view, is the surest test. */
    size_t most = 0;
    for (size_t i = 0; i < l->suspect_count; i++) {
        const suspect *s = &l->suspects[i];
        size_t score = 0;
        for (size_t plot = 0; plot < l->book.count; plot++)
            score += is_telling(&l->book.plots[plot]) && s->sights[plot] == MR_SEEN_WRONG;
        score *= s->scene.writer->form <= MR_FORM_CLIP ? MR_MAX_PLOTS : 1;
        if (score > most) {
            most = score;
            *found = s;
        }
    }
    return MR_OK;
}

static mr_status find_views(learner *l, mr_error *err)
{
    const suspect *writer = NULL;
    bool *candidates = mr_arena_alloc(&l->lesson->arena, l->suspect_count, sizeof(bool));
    if (!candidates)
        return mr_no_memory(err);
    for (size_t i = 0; i < l->suspect_count; i++)
        candidates[i] = may_be_view(l, &l->suspects[i]);
    for (size_t i = 0; i < l->suspect_count; i++) {
        const mr_actor *view = l->suspects[i].scene.writer;
        if (candidates[i] && !writer)
            MR_TRY(try_view_with_all(&writer, l, view, err));
        if (!candidates[i] || !writer)
            continue;
        suspect trial = {.scene = writer->scene, .wrong_kernel = writer->wrong_kernel};
        trial.scene.view = view;
        MR_TRY(watch(l, &trial, 1, is_telling, false, err));
        if (did_damage(l, &trial))
            MR_TRY(convict(l, &trial, (mr_flaw){view->op, MR_RULE_VIEW, .when = ""}, err));
    }
    /* With no view to see through, what was seen with the last candidate says nothing of guards. */
    for (size_t i = 0; !writer && i < l->suspect_count; i++) {
        l->suspects[i].scene.view = NULL;
        for (size_t plot = 0; plot < l->book.count; plot++)
            if (!is_direct(&l->book.plots[plot]))
                l->suspects[i].sights[plot] = MR_SEEN_NOTHING;
    }
    return MR_OK;
}

static mr_status judge(learner *l, const suspect *s, mr_error *err)
{
    const mr_actor *writer = s->scene.writer;
    mr_flaw flaw = {writer->op, MR_RULE_OVERWRITE, s->scene.slot, .vouch = true};
    mr_sight sights[MR_MAX_PLOTS];
    bool any_order = false;
    for (size_t plot = 0; plot < l->book.count; plot++) {
        const mr_victim_use need = l->book.plots[plot].need;
        const bool wrong = s->sights[plot] == MR_SEEN_WRONG;
        /* These three go right under a plain overwrite, so only their going wrong says anything. */
        const bool harmless = need >= MR_VICTIM_EARLIER && need <= MR_VICTIM_TWICE;
        sights[plot] = harmless && !wrong ? MR_SEEN_NOTHING : s->sights[plot];
        any_order |= wrong && need == MR_VICTIM_EARLIER;
        flaw.vouch &= !(wrong && need == MR_VICTIM_NOTHING);
        if (wrong && need == MR_VICTIM_TWICE)
            flaw.effect = MR_RULE_TAKE;
    }
    const mr_op *op = mr_op_named(NULL, writer->op);
    flaw.vouch &= flaw.effect == MR_RULE_OVERWRITE && op && !(op->flags & MR_OP_ELEMENTWISE);

    mr_text when = {0};
    const mr_guard_doubts doubts = mr_guard_fit(&when, &l->book, sights);
    flaw.when = when.failed ? NULL : mr_arena_string(&l->lesson->arena, mr_text_string(&when));
    mr_text_free(&when);
    const size_t flaws_before = l->lesson->flaw_count;
    MR_TRY(convict(l, s, flaw, err));
    if (l->lesson->flaw_count == flaws_before)
        return MR_OK;
    l->lesson->any_order |= any_order;
    l->assumed_constants |= doubts.assumed_constants;
    if (!s->fragile && doubts.unexplained == 0)
        return MR_OK;
    return add_word(l->lesson, &l->doubted[s->fragile ? DOUBT_FRAGILE : DOUBT_GUARD], writer->op,
                    err);
}

static mr_status state_doubt(learner *l, doubt kind, mr_error *err)
{
    const mr_words *ops = &l->doubted[kind];
    const char *list = "";
    for (size_t i = 0; list && i < ops->count; i++)
        list = mr_arena_format(&l->scratch, "%s%s%s", list, i ? ", " : "", ops->items[i]);
    if (!list)
        return mr_no_memory(err);
    return *list ? UNDECIDED(l, err, "%s: %s", list, doubt_texts[kind]) : MR_OK;
}

static bool has_flaw(const mr_lesson *lesson, const char *op)
{
    for (size_t i = 0; i < lesson->flaw_count; i++)
        if (strcmp(lesson->flaws[i].op, op) == 0)
            return true;
    return false;
}

static mr_status choose_copy(learner *l, mr_error *err)
{
    static const char *const spellings[] = {"Slice", "Concat", "Identity"};
    l->lesson->copy = spellings[0];
    if (!l->cure_test.writer)
        return MR_OK;
    l->cure_test.copied = true;
    for (size_t i = 0; i < MR_COUNT(spellings); i++) {
        mr_sight sight = MR_SEEN_NOTHING;
        l->lab.copy = spellings[i];
        if (!has_flaw(l->lesson, spellings[i]))
            MR_TRY(mr_lab_watch(&sight, &l->lab, &l->cure_test, 1, err));
        if (sight == MR_SEEN_RIGHT) {
            l->lesson->copy = spellings[i];
            return MR_OK;
        }
    }
    return UNDECIDED(l, err, "none of Slice, Concat and Identity was seen to be a real copy");
}

static mr_status learn(learner *l, const mr_observer *observer, mr_error *err)
{
    mr_progress(observer, "probing operators", 0, STEPS);
    MR_TRY(mr_playbook_make(&l->book, err));
    MR_TRY(try_alone(l, err));
    MR_TRY(choose_neutral(l, err));
    MR_TRY(list_suspects(l, err));
    mr_progress(observer, "probing writers", 1, STEPS);
    MR_TRY(watch(l, l->suspects, l->suspect_count, is_opening, false, err));
    for (size_t i = 0; i < l->suspect_count; i++)
        MR_TRY(clear_if_broadcasting_fails(l, &l->suspects[i], err));
    mr_progress(observer, "probing views", 2, STEPS);
    MR_TRY(find_views(l, err));
    mr_progress(observer, "probing guards", 3, STEPS);
    MR_TRY(watch(l, l->suspects, l->suspect_count, is_any, true, err));
    for (size_t i = 0; i < l->suspect_count; i++)
        if (did_damage(l, &l->suspects[i]))
            MR_TRY(judge(l, &l->suspects[i], err));
    mr_progress(observer, "probing copies", 4, STEPS);
    for (doubt kind = 0; kind < DOUBT_KINDS; kind++)
        MR_TRY(state_doubt(l, kind, err));
    if (l->assumed_constants)
        MR_TRY(UNDECIDED(l, err,
                         "one run cannot show whether a constant with a single reader is "
                         "spared; if not, delete the is_constant clauses"));
    if (l->lab.exhausted)
        MR_TRY(UNDECIDED(l, err, "the runner failed so often that not all probes were run"));
    return choose_copy(l, err);
}

mr_status mr_learn(mr_lesson *out, const mr_runner *runner, const char *evidence_folder,
                   const mr_observer *observer, mr_error *err)
{
    *out = (mr_lesson){0};
    learner l = {.lesson = out, .evidence_folder = evidence_folder, .lab.runner = runner};
    const mr_status status = learn(&l, observer, err);
    mr_progress(observer, "probing", STEPS, STEPS);
    out->run_count = l.lab.run_count;
    mr_arena_free(&l.scratch);
    return status;
}

void mr_lesson_free(mr_lesson *lesson)
{
    mr_arena_free(&lesson->arena);
    *lesson = (mr_lesson){0};
}
