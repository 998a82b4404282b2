#include <string.h>

#include "base/error.h"
#include "tests/support/random_graph.h"

/* For each group of operators, the effects to draw from, one letter each: none, view, overwrite,
 * take, place, drop, and overwrite with a kernel that is vouched for. */
static const struct group {
    const char *ops;
    const char *effects;
    int operand_count;
} groups[] = {
    {"\"Neg\", \"Relu\"", "nooooooot", 1},
    {"\"Tanh\", \"Sigmoid\"", "nnnooot", 1},
    {"\"Add\", \"Sum\"", "nooooot", 2},
    {"\"Sub\", \"Mul\"", "nnnooot", 2},
    {"\"Reshape\"", "nvvvvvvtto", 1},
    {"\"Identity\"", "nvvvvtd", 1},
    {"\"Slice\"", "nvvvv", 1},
    {"\"Split\"", "nvvv", 1},
    {"\"Transpose\"", "nnnnvvvvvvvvvvvt", 1},
    {"\"Expand\"", "nvvvv", 1},
    {"\"Concat\"", "np", 1},
    {"\"Cast\"", "nno", 1},
    {"\"Softmax\", \"ReduceMean\"", "nnnnnnnnOOot", 1},
    {"\"MatMul\"", "nnnnnnnnnnnnnnnnnnnnnnnnnnnnnot", 2},
};

static const char *const guards[] = {
    "fits",
    "readers = 1",
    "later_readers = 0",
    "fits AND NOT is_constant",
    "NOT is_output AND NOT is_input",
    "fits AND readers = 1 AND NOT is_output AND NOT is_constant AND NOT is_input",
    "later_readers = 0 AND NOT is_output",
    "readers > 1",
};

static const char *effect_name(char letter)
{
    switch (letter) {
    case 'v':
        return "view";
    case 't':
        return "take";
    case 'p':
        return "place";
    case 'd':
        return "drop";
    default:
        return "overwrite";
    }
}

static void add_rule(mr_text *out, uint64_t *state, const struct group *group, int *rule_count)
{
    const char letter = group->effects[random_below(state, (int)strlen(group->effects))];
    if (letter == 'n')
        return;
    const bool shares_only = letter == 'v' || letter == 'p' || letter == 'd';
    mr_text_format(out, "%s\n {\"ops\": [%s], \"effect\": \"%s\"", (*rule_count)++ ? "," : "",
                   group->ops, effect_name(letter));
    if (letter == 'O')
        mr_text_add(out, ", \"vouch\": true");
    if (group->operand_count > 1 && random_below(state, 4) == 0)
        mr_text_add(out, ", \"input\": 1");
    if (random_below(state, shares_only ? 12 : 3) == 0)
        mr_text_format(out, ", \"when\": \"%s\"", guards[random_below(state, MR_COUNT(guards))]);
    mr_text_add(out, "}");
}

/* Rules for later results and for bodies. They come first, so that no other shadows them. */
static int add_state_rules(mr_text *out, uint64_t *state)
{
    static const char *const choices[][6] = {
        {"'If'], 'effect': 'view'", "'If'], 'effect': 'view'",
         "'If'], 'effect': 'view', 'when': 'NOT is_input'"},
        {"'Loop'], 'effect': 'view'", "'Loop'], 'effect': 'view', 'input': 3",
         "'Loop'], 'effect': 'overwrite', 'input': 'any', 'when': 'slot >= 2', 'vouch': true",
         "'Loop'], 'effect': 'overwrite', 'input': 'any', 'when': 'slot >= 2', 'vouch': true",
         "'Loop'], 'effect': 'overwrite', 'input': 3, 'result': 1, 'vouch': true"},
        {"'Loop'], 'effect': 'overwrite', 'input': 2, 'result': 0, 'vouch': true"},
        {"'Scan'], 'effect': 'overwrite', 'vouch': true",
         "'Scan'], 'effect': 'overwrite', 'vouch': true"},
        {"'Split'], 'effect': 'overwrite', 'result': 1, 'vouch': true",
         "'Split'], 'effect': 'overwrite', 'result': 1, 'vouch': true",
         "'Split'], 'effect': 'view', 'result': 1", "'Split'], 'effect': 'none', 'result': 1"},
    };
    int count = 0;
    for (size_t i = 0; i < MR_COUNT(choices); i++) {
        const char *rule = choices[i][random_below(state, MR_COUNT(choices[i]))];
        if (!rule)
            continue;
        mr_text_add(out, count++ ? ",\n {\"ops\": [" : "\n {\"ops\": [");
        for (; *rule; rule++)
            mr_text_format(out, "%c", *rule == '\'' ? '"' : *rule);
        mr_text_add(out, "}");
    }
    return count;
}

static void add_optimiser_rules(mr_text *out, uint64_t *state, int *rule_count)
{
    static const char *const whens[] = {
        "1",
        "1",
        "readers = 1",
        "NOT is_output",
        "readers > 2",
        "producer_op <> op",
        "rank = 2",
        "EXISTS (SELECT 1 FROM operands WHERE tensor = this.tensor AND op <> this.op)"};
    static const char *const inputs[] = {"0", "1", "\"any\"", "\"any\""};
    for (int left = random_below(state, 5); left > 0; left--) {
        const bool fuses = random_below(state, 2);
        const char *ops = random_below(state, 2)
                              ? groups[random_below(state, MR_COUNT(groups))].ops
                              : "\"Add\", \"MatMul\", \"Relu\", \"Reshape\", \"Loop\"";
        const char *input = inputs[random_below(state, MR_COUNT(inputs))];
        mr_text_format(out,
                       "%s\n {\"ops\": [%s], \"effect\": \"%s\", \"input\": %s, \"when\": \"%s\"}",
                       (*rule_count)++ ? "," : "", ops, fuses ? "fuse" : "repack", input,
                       whens[random_below(state, MR_COUNT(whens))]);
    }
}

void random_target(mr_text *out, uint64_t seed, bool with_state)
{
    static const char *const copies[] = {"Slice", "Concat", "Identity"};
    uint64_t state = ~seed;
    int rule_count = 0;
    mr_text_format(out, "{\"name\": \"random\", \"order\": \"%s\", ",
                   random_below(&state, 3) ? "stored" : "any");
    mr_text_format(out, "\"owns_inputs\": %s, ", random_below(&state, 3) ? "false" : "true");
    if (with_state) {
        static const char *const bound[] = {"", "", "\"g*\": \"h*\"", "\"g0\": \"h1\""};
        mr_text_format(out, "\"bound\": {%s}, ", bound[random_below(&state, MR_COUNT(bound))]);
        mr_text_format(out, "\"distinct_outputs\": %s, ",
                       random_below(&state, 3) ? "false" : "true");
        mr_text_format(out, "\"folds_constants\": %s, ",
                       random_below(&state, 3) ? "false" : "true");
    }
    mr_text_format(out, "\"copy\": \"%s\", \"rules\": [", copies[random_below(&state, 3)]);
    if (with_state)
        rule_count = add_state_rules(out, &state);
    if (random_below(&state, 8) == 0) {
        mr_text_format(
            out, "%s\n {\"ops\": [%s], \"effect\": \"copy\", \"input\": \"any\", \"when\": \"%s\"}",
            rule_count ? "," : "", groups[random_below(&state, 6)].ops,
            random_below(&state, 2) ? "readers > 1" : "later_readers > 0");
        rule_count++;
    }
    for (size_t i = 0; i < MR_COUNT(groups); i++) {
        add_rule(out, &state, &groups[i], &rule_count);
        if (groups[i].operand_count > 1 && random_below(&state, 4) == 0)
            add_rule(out, &state, &groups[i], &rule_count);
    }
    if (random_below(&state, 2))
        add_optimiser_rules(out, &state, &rule_count);
    mr_text_add(out, "]}");
}
