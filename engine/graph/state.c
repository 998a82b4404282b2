#include "engine/graph/state.h"

#include <string.h>

mr_status mr_state_pattern_check(const mr_state_pattern *pattern, mr_error *err)
{
    const char *in_output = strchr(pattern->output, '*');
    const char *in_input = strchr(pattern->input, '*');
    if (!in_output != !in_input || in_output != strrchr(pattern->output, '*') ||
        in_input != strrchr(pattern->input, '*'))
        return mr_fail(err, MR_INVALID, "'%s' and '%s' must each have one *, or neither any",
                       pattern->output, pattern->input);
    return MR_OK;
}

/* The length of the part of `name` that the * stands for, or -1 if the name does not match. */
static int match(const char *pattern, const char *name)
{
    const size_t before = strcspn(pattern, "*");
    if (!pattern[before])
        return strcmp(pattern, name) == 0 ? 0 : -1;
    const char *after = pattern + before + 1;
    const size_t fixed = before + strlen(after);
    const size_t length = strlen(name);
    const bool matches = length >= fixed && strncmp(name, pattern, before) == 0 &&
                         strcmp(name + before + (length - fixed), after) == 0;
    return matches ? (int)(length - fixed) : -1;
}

static mr_status add_lacking(mr_state_pairs *pairs, mr_arena *arena, const char *sentence,
                             mr_error *err)
{
    if (!sentence ||
        !mr_arena_grow(arena, (void *)&pairs->lacking, pairs->lacking_count, sizeof sentence))
        return mr_no_memory(err);
    pairs->lacking[pairs->lacking_count++] = sentence;
    return MR_OK;
}

static mr_status add_pair(mr_state_pairs *pairs, mr_arena *arena, mr_state_pair pair, mr_error *err)
{
    for (size_t i = 0; i < pairs->count; i++) {
        const mr_state_pair *other = &pairs->items[i];
        if (other->output == pair.output && other->input == pair.input)
            return MR_OK;
        if (other->output == pair.output || other->input == pair.input)
            return mr_fail(err, MR_INVALID, "%s=%s and %s=%s cannot both be state",
                           other->output->name, other->input->name, pair.output->name,
                           pair.input->name);
    }
    if (!mr_arena_grow(arena, &pairs->items, pairs->count, sizeof pair))
        return mr_no_memory(err);
    pairs->items[pairs->count++] = pair;
    return MR_OK;
}

static mr_status add_output(mr_state_pairs *pairs, mr_arena *arena, const mr_block *main,
                            const mr_state_pattern *pattern, const mr_tensor *output, mr_error *err)
{
    const int before = (int)strcspn(pattern->input, "*");
    const char *name = mr_arena_format(arena, "%.*s%.*s%s", before, pattern->input,
                                       match(pattern->output, output->name),
                                       output->name + strcspn(pattern->output, "*"),
                                       pattern->input + before + (pattern->input[before] == '*'));
    if (!name)
        return mr_no_memory(err);
    for (int i = 0; i < main->input_count; i++)
        if (strcmp(main->inputs[i]->name, name) == 0)
            return add_pair(pairs, arena, (mr_state_pair){output, main->inputs[i]}, err);
    return add_lacking(pairs, arena,
                       mr_arena_format(arena, "the model has no input '%s' for its output '%s'",
                                       name, output->name),
                       err);
}

mr_status mr_state_pairs_find(mr_state_pairs *out, mr_arena *arena, const mr_graph *graph,
                              const mr_state_pattern *patterns, size_t count, mr_error *err)
{
    const mr_block *main = graph->main;
    *out = (mr_state_pairs){0};
    for (size_t p = 0; p < count; p++) {
        bool matched = false;
        for (int i = 0; i < main->output_count; i++) {
            if (match(patterns[p].output, main->outputs[i]->name) < 0)
                continue;
            matched = true;
            MR_TRY(add_output(out, arena, main, &patterns[p], main->outputs[i], err));
        }
        if (!matched)
            MR_TRY(add_lacking(out, arena,
                               mr_arena_format(arena, "the model has no output '%s' for '%s'",
                                               patterns[p].output, patterns[p].input),
                               err));
    }
    return MR_OK;
}
