/* Scenes share no tensor, so one model can hold many and each is judged by its own witness. Only a
 * runner that fails outright spoils the others, and then the model is halved until it runs. */
#include "verify/probe/harness.h"

#include <stdio.h>

#include "verify/arrays/compare.h"
#include "verify/emulate/emulate.h"
#include "verify/rewrite/export.h"

enum {
    STAGE_SCENES = 96,
    /* Halving stops here. With the runs that confirm evidence, five minutes at 0.4 s each. */
    RUN_BUDGET = 600
};

/* Damage changes values by about their own size, so approximate kernels can be let be. */
static const mr_bounds bounds = {.rtol = 2e-3, .atol = 2e-3};

typedef struct showing {
    mr_stage stage;
    mr_scene_marks marks[STAGE_SCENES];
    mr_target *target;
    mr_tensor_map expected;
    mr_tensor_map actual;
    bool ran;
} showing;

static void showing_free(showing *s)
{
    mr_stage_free(&s->stage);
    mr_target_free(s->target);
    mr_tensor_map_free(&s->expected);
    mr_tensor_map_free(&s->actual);
}

static mr_status show(showing *s, mr_lab *lab, const mr_scene *scenes, size_t count, mr_error *err)
{
    char definition[64];
    snprintf(definition, sizeof definition, "{\"copy\": \"%s\", \"rules\": []}",
             lab->copy ? lab->copy : "Slice");
    MR_TRY(mr_target_parse(&s->target, definition, "probe", err));
    MR_TRY(mr_stage_build(&s->stage, s->marks, scenes, count, err));

    mr_session *session = NULL;
    mr_status status =
        mr_session_new(&session, s->stage.graph, &(mr_session_options){.threads = 1}, err);
    if (status == MR_OK)
        status = mr_session_run(&s->expected, session, &s->stage.inputs, err);
    mr_session_free(session);
    MR_TRY(status);

    lab->run_count++;
    status = mr_runner_run_graph(&s->actual, lab->runner, s->stage.graph, s->target, NULL,
                                 &s->stage.inputs, err);
    s->ran = status == MR_OK;
    if (status == MR_INVALID)
        lab->complaint = *err;
    return status == MR_INVALID ? MR_OK : status;
}

static bool witness_matches(const showing *s, size_t scene, const mr_tensor_map *expected)
{
    const char *name = s->marks[scene].witness->name;
    return mr_compare(mr_tensor_map_find(&s->actual, name), mr_tensor_map_find(expected, name),
                      bounds)
               .verdict == MR_MATCHES;
}

/* `*ran` says whether the scenes ran as one model. */
static mr_status watch_together(bool *ran, mr_sight *sights, mr_lab *lab, const mr_scene *scenes,
                                size_t count, mr_error *err)
{
    *ran = false;
    lab->exhausted |= lab->run_count >= RUN_BUDGET;
    if (lab->exhausted)
        return MR_OK;
    if (!lab->stage_limit || count <= lab->stage_limit) {
        showing s = {0};
        const mr_status status = show(&s, lab, scenes, count, err);
        *ran = s.ran;
        for (size_t i = 0; i < count && s.ran; i++)
            sights[i] = witness_matches(&s, i, &s.expected) ? MR_SEEN_RIGHT : MR_SEEN_WRONG;
        showing_free(&s);
        if (status == MR_OK && !*ran && count == 1)
            sights[0] = MR_SEEN_BROKEN;
        if (status != MR_OK || *ran || count == 1)
            return status;
    }

    const size_t half = (count + 1) / 2;
    bool first_ran;
    bool second_ran;
    MR_TRY(watch_together(&first_ran, sights, lab, scenes, half, err));
    MR_TRY(watch_together(&second_ran, sights + half, lab, scenes + half, count - half, err));
    if (first_ran && second_ran && (!lab->stage_limit || count <= lab->stage_limit))
        lab->stage_limit = half; /* it was the size that the runner minded */
    return MR_OK;
}

mr_status mr_lab_watch(mr_sight *sights, mr_lab *lab, const mr_scene *scenes, size_t count,
                       mr_error *err)
{
    for (size_t i = 0; i < count; i++)
        sights[i] = MR_SEEN_NOTHING;
    for (size_t first = 0; first < count; first++) {
        if (sights[first] != MR_SEEN_NOTHING || !mr_scene_possible(&scenes[first]) ||
            lab->exhausted)
            continue;
        mr_scene staged[STAGE_SCENES];
        mr_sight seen[STAGE_SCENES] = {0};
        size_t places[STAGE_SCENES];
        size_t staged_count = 0;
        for (size_t i = first; i < count && staged_count < STAGE_SCENES; i++) {
            if (sights[i] == MR_SEEN_NOTHING && mr_scene_possible(&scenes[i]) &&
                mr_scene_opset(&scenes[i]) == mr_scene_opset(&scenes[first])) {
                places[staged_count] = i;
                staged[staged_count++] = scenes[i];
            }
        }
        bool ran;
        MR_TRY(watch_together(&ran, seen, lab, staged, staged_count, err));
        for (size_t i = 0; i < staged_count; i++)
            sights[places[i]] = seen[i];
    }
    return MR_OK;
}

static mr_status explained_by_overwrite(bool *out, const showing *s, const mr_scene *scene,
                                        mr_error *err)
{
    const mr_graph *graph = s->stage.graph;
    mr_arena arena = {0};
    mr_effect *effects = mr_arena_alloc(&arena, (size_t)graph->node_count, sizeof *effects);
    if (!effects)
        return mr_no_memory(err);
    for (int i = 0; scene->view && i < graph->node_count; i++)
        if (mr_node_is(graph->nodes[i], scene->view->op))
            effects[i] = (mr_effect){.kind = MR_EFFECT_VIEW, .certain = true};
    effects[s->marks[0].writer->position] = (mr_effect){
        .kind = MR_EFFECT_OVERWRITE, .slot = scene->slot, .certain = true, .vouched = true};

    const mr_emulation emulation = {
        .graph = graph, .effects = effects, .owns_inputs = true, .options.threads = 1};
    mr_tensor_map emulated = {0};
    const mr_status status = mr_emulate(&emulated, &emulation, &s->stage.inputs, err);
    *out = status == MR_OK && witness_matches(s, 0, &emulated);
    mr_tensor_map_free(&emulated);
    mr_arena_free(&arena);
    return status;
}

mr_status mr_lab_confirm(bool *confirmed, bool *overwritten, mr_lab *lab, const mr_scene *scene,
                         const char *folder, mr_error *err)
{
    showing s = {0};
    mr_status status = show(&s, lab, scene, 1, err);
    *confirmed = status == MR_OK && !(s.ran && witness_matches(&s, 0, &s.expected));
    *overwritten = false;
    if (*confirmed && s.ran)
        status = explained_by_overwrite(overwritten, &s, scene, err);
    if (*confirmed && status == MR_OK)
        status = mr_test_folder_export(folder, s.stage.graph, s.target, NULL, &s.stage.inputs,
                                       &s.expected, err);
    showing_free(&s);
    return status;
}
