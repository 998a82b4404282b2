/* A runtime that merges one pair of operators usually merges its like too. All pairs would be too
 * many, so the reader is tried with every maker, the maker with every reader, and then those makers
 * and readers that went wrong with each other. */
#include "verify/probe/prober.h"

/* A pair is fused if it is right by itself, and wrong when the tensor between is needed again. */
static const mr_pattern patterns[] = {
    {.use = MR_VICTIM_OUTPUT, .result_is_output = true},
    {.use = MR_VICTIM_LATER, .result_is_output = true},
    {.use = MR_VICTIM_NOTHING, .result_is_output = true},
};

enum {
    AS_OUTPUT,
    READ_AGAIN,
    BY_ITSELF
};

/* By index into the prober's operators. */
typedef struct op_set {
    bool has[MR_MAX_PROBED_OPS];
} op_set;

/* The first pair of a reader gives the evidence. */
static mr_status add_pair(mr_prober *p, const mr_trial *trial, const char *maker,
                          const char *reader, int slot, mr_error *err)
{
    const mr_flaw first = {reader, MR_RULE_FUSE, slot, .guard = 1U << MR_CLAUSE_SOLE_READER};
    if (!mr_prober_flaw(p, reader, slot, true))
        MR_TRY(mr_prober_add_flaw(p, first, "-fused", trial, err));
    return mr_words_add(&mr_prober_flaw(p, reader, slot, true)->makers, &p->learnt->arena, maker,
                        err);
}

/* A new reader must also go wrong by itself, and be cured by a copy. */
static mr_status confirm_pair(mr_prober *p, mr_test_graph test, bool read_again, mr_error *err)
{
    mr_trial *trial = NULL;
    mr_test_marks marks;
    test.pattern = patterns[read_again ? READ_AGAIN : AS_OUTPUT];
    MR_TRY(mr_test_graph_build(&trial, &marks, &test, err));
    const mr_edit copy = {MR_EDIT_COPY, marks.writer, test.slot, p->learnt->copy};
    bool confirmed = mr_prober_flaw(p, test.writer->name, test.slot, true);
    mr_status status = confirmed ? MR_OK : mr_trial_run(trial, &p->tester, err);
    if (status == MR_OK && !mr_symptom_passes(&trial->symptom))
        status = mr_edit_cures(&confirmed, trial, &copy, &p->tester, err);
    if (status == MR_OK && confirmed)
        status = add_pair(p, trial, test.maker->name, test.writer->name, test.slot, err);
    if (status == MR_OK && confirmed && read_again)
        mr_prober_flaw(p, test.writer->name, test.slot, true)->guard = 0;
    mr_trial_free(trial);
    return p->tester.exhausted ? MR_OK : status;
}

/* Whether the pair is worth trying, which it is only once. */
static bool claim_pair(mr_prober *p, size_t maker, size_t reader, int slot)
{
    const mr_probed_op *op = &p->ops[reader];
    const bool tried = p->paired[maker][reader] >> slot & 1;
    p->paired[maker][reader] |= (uint8_t)(1U << slot);
    return !tried && p->alone[maker] == MR_TEST_RIGHT && p->alone[reader] == MR_TEST_RIGHT &&
           slot >= op->first_slot && slot < op->first_slot + op->slot_count &&
           !mr_prober_flaw(p, op->name, slot, false);
}

/* Tries one operator with each of `others`, as their maker or as their reader, and leaves in that
 * set those which it was fused with. */
static mr_status try_pairs(op_set *others, mr_prober *p, size_t op, bool as_maker, int slot,
                           mr_error *err)
{
    mr_test_graph tests[MR_MAX_PROBED_OPS];
    mr_test_outcome outcomes[MR_COUNT(patterns)][MR_MAX_PROBED_OPS];
    size_t count = 0;
    for (size_t i = 0; i < p->op_count; i++) {
        const size_t maker = as_maker ? op : i;
        const size_t reader = as_maker ? i : op;
        if (others->has[i] && claim_pair(p, maker, reader, slot))
            tests[count++] = (mr_test_graph){.writer = &p->ops[reader],
                                             .slot = slot,
                                             .maker = &p->ops[maker],
                                             .neutrals = &p->neutrals};
    }
    for (size_t k = 0; k < MR_COUNT(patterns); k++) {
        for (size_t i = 0; i < count; i++)
            tests[i].pattern = patterns[k];
        MR_TRY(mr_prober_run(outcomes[k], p, tests, count, err));
    }
    *others = (op_set){0};
    for (size_t i = 0; i < count; i++) {
        const bool read_again = outcomes[READ_AGAIN][i] > MR_TEST_RIGHT;
        if (outcomes[BY_ITSELF][i] != MR_TEST_RIGHT ||
            (outcomes[AS_OUTPUT][i] <= MR_TEST_RIGHT && !read_again))
            continue;
        others->has[(as_maker ? tests[i].writer : tests[i].maker) - p->ops] = true;
        MR_TRY(confirm_pair(p, tests[i], read_again, err));
    }
    return MR_OK;
}

static mr_status extend(mr_prober *p, size_t maker, size_t reader, int slot, mr_error *err)
{
    op_set makers;
    for (size_t i = 0; i < MR_MAX_PROBED_OPS; i++)
        makers.has[i] = true;
    op_set readers = makers;
    MR_TRY(try_pairs(&readers, p, maker, true, slot, err));
    MR_TRY(try_pairs(&makers, p, reader, false, slot, err));
    for (size_t i = 0; i < p->op_count; i++) {
        op_set others = readers;
        if (makers.has[i])
            MR_TRY(try_pairs(&others, p, i, true, slot, err));
    }
    return MR_OK;
}

mr_status mr_learn_fusion(mr_prober *p, const mr_trial *trial, const mr_edit *copy, mr_error *err)
{
    const mr_node *node = trial->graph->nodes[copy->position];
    const mr_probed_op *reader = mr_prober_op(p, node->op);
    const mr_probed_op *maker = mr_prober_op(p, node->inputs[copy->slot]->producer->op);
    const mr_flaw *known = mr_prober_flaw(p, reader->name, copy->slot, true);
    if (known && mr_words_have(&known->makers, maker->name))
        return MR_OK;
    MR_TRY(add_pair(p, trial, maker->name, reader->name, copy->slot, err));
    const int max_runs = p->tester.max_runs;
    p->tester.max_runs = p->budget * 3 / 4;
    const mr_status status =
        extend(p, (size_t)(maker - p->ops), (size_t)(reader - p->ops), copy->slot, err);
    p->tester.max_runs = max_runs;
    return status;
}
