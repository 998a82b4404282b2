/* All pairs of operators would be too many, so the probe starts from those that runtimes fuse most.
 * A runtime that merges one pair usually merges its like too. So the reader is tried with every
 * maker, the maker with every reader, and then those makers and readers that went wrong with each
 * other. */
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

/* The first pair of a reader gives the evidence. */
static mr_status add_pair(mr_prober *p, const mr_trial *trial, const mr_probed_op *maker,
                          const mr_probed_op *reader, int slot, mr_error *err)
{
    const mr_flaw first = {reader->name, MR_RULE_FUSE, slot, .guard = 1U << MR_CLAUSE_SOLE_READER};
    if (!mr_prober_flaw(p, reader->name, slot, true))
        MR_TRY(mr_prober_add_flaw(p, first, "-fused", trial, err));
    return mr_words_add(&mr_prober_flaw(p, reader->name, slot, true)->makers, &p->learnt->arena,
                        maker->name, err);
}

/* A new reader must also go wrong by itself, and be cured by a copy. */
static mr_status confirm_pair(mr_prober *p, mr_test_graph test, bool read_again, mr_error *err)
{
    const char *reader = test.writer->name;
    mr_evidence e = {0};
    bool confirmed = mr_prober_flaw(p, reader, test.slot, true);
    test.pattern = patterns[read_again ? READ_AGAIN : AS_OUTPUT];
    mr_status status = confirmed ? MR_OK : mr_confirm(&confirmed, &e, p, &test, err);
    if (status == MR_OK)
        status = confirmed ? add_pair(p, e.trial, test.maker, test.writer, test.slot, err)
                           : mr_prober_doubt(p, MR_DOUBT_UNCONFIRMED, reader, err);
    if (status == MR_OK && confirmed && read_again)
        mr_prober_flaw(p, reader, test.slot, true)->guard = 0;
    mr_trial_free(e.trial);
    return status;
}

static bool is_fused(const mr_prober *p, const mr_probed_op *maker, const mr_probed_op *reader,
                     int slot)
{
    const mr_flaw *flaw = mr_prober_flaw(p, reader->name, slot, true);
    return flaw && mr_words_have(&flaw->makers, maker->name);
}

/* Whether the pair is worth trying, which it is only once. */
static bool claim_pair(mr_prober *p, const mr_probed_op *maker, const mr_probed_op *reader,
                       int slot)
{
    uint8_t *slots = &p->paired[maker - p->ops][reader - p->ops];
    const bool tried = *slots >> slot & 1;
    *slots |= (uint8_t)(1U << slot);
    return !tried && mr_is_right_alone(p, maker) && mr_is_right_alone(p, reader) &&
           slot >= reader->first_slot && slot < reader->first_slot + reader->slot_count &&
           !mr_prober_flaw(p, reader->name, slot, false);
}

static mr_status run_in(mr_test_outcome *outcomes, size_t pattern, mr_prober *p,
                        mr_test_graph *tests, size_t count, mr_error *err)
{
    for (size_t i = 0; i < count; i++)
        tests[i].pattern = patterns[pattern];
    return mr_prober_run(outcomes, p, tests, count, err);
}

/* One of `maker` and `reader` is NULL, which stands for every operator, or with `like` for every
 * reader that is fused with that maker. */
static mr_status try_pairs(mr_prober *p, const mr_probed_op *maker, const mr_probed_op *reader,
                           const mr_probed_op *like, int slot, mr_error *err)
{
    mr_test_graph tests[MR_MAX_PROBED_OPS] = {0};
    mr_test_outcome as_output[MR_MAX_PROBED_OPS];
    mr_test_outcome read_again[MR_MAX_PROBED_OPS];
    mr_test_outcome by_itself[MR_MAX_PROBED_OPS];
    size_t count = 0;
    for (const mr_probed_op *op = p->ops; op < p->ops + p->op_count; op++) {
        const mr_test_graph test = {.writer = reader ? reader : op,
                                    .slot = slot,
                                    .maker = maker ? maker : op,
                                    .neutrals = &p->neutrals};
        if ((!like || is_fused(p, like, op, slot)) && claim_pair(p, test.maker, test.writer, slot))
            tests[count++] = test;
    }
    MR_TRY(run_in(as_output, AS_OUTPUT, p, tests, count, err));
    MR_TRY(run_in(read_again, READ_AGAIN, p, tests, count, err));
    size_t failed = 0;
    for (size_t i = 0; i < count; i++) {
        if (as_output[i] <= MR_TEST_RIGHT && read_again[i] <= MR_TEST_RIGHT)
            continue;
        read_again[failed] = read_again[i];
        tests[failed++] = tests[i];
    }
    MR_TRY(run_in(by_itself, BY_ITSELF, p, tests, failed, err));
    for (size_t i = 0; i < failed; i++) {
        if (by_itself[i] == MR_TEST_RIGHT)
            MR_TRY(confirm_pair(p, tests[i], read_again[i] > MR_TEST_RIGHT, err));
        else if (by_itself[i] == MR_TEST_WRONG)
            MR_TRY(mr_prober_other_bug(p, (const mr_probed_op *[]){tests[i].maker, tests[i].writer},
                                       2, err));
    }
    return MR_OK;
}

static mr_status extend(mr_prober *p, const mr_probed_op *maker, const mr_probed_op *reader,
                        int slot, mr_error *err)
{
    MR_TRY(try_pairs(p, maker, NULL, NULL, slot, err));
    MR_TRY(try_pairs(p, NULL, reader, NULL, slot, err));
    for (const mr_probed_op *op = p->ops; op < p->ops + p->op_count; op++)
        if (is_fused(p, op, reader, slot))
            MR_TRY(try_pairs(p, op, NULL, maker, slot, err));
    return MR_OK;
}

/* The first pair that is fused stands for its like. */
static mr_status try_with_all(mr_prober *p, const mr_probed_op *maker, const mr_probed_op *reader,
                              int slot, mr_error *err)
{
    MR_TRY(try_pairs(p, maker, reader, NULL, slot, err));
    for (const mr_probed_op *op = p->ops; op < p->ops + p->op_count; op++)
        if (is_fused(p, maker ? maker : op, reader ? reader : op, slot))
            return extend(p, maker ? maker : op, reader ? reader : op, slot, err);
    return MR_OK;
}

/* Conv is the maker in most test graphs already. */
mr_status mr_try_usual_fusions(mr_prober *p, mr_error *err)
{
    for (int slot = 0; slot < 2; slot++) {
        MR_TRY(try_with_all(p, mr_prober_op(p, "Gemm"), NULL, slot, err));
        MR_TRY(try_with_all(p, mr_prober_op(p, "MatMul"), NULL, slot, err));
    }
    return try_with_all(p, NULL, mr_prober_op(p, "Relu"), 0, err);
}

mr_status mr_learn_fusion(mr_prober *p, const mr_trial *trial, const mr_edit *copy, mr_error *err)
{
    const mr_node *node = trial->graph->nodes[copy->position];
    const mr_probed_op *reader = mr_prober_op(p, node->op);
    const mr_probed_op *maker = mr_prober_op(p, node->inputs[copy->slot]->producer->op);
    if (is_fused(p, maker, reader, copy->slot))
        return MR_OK;
    MR_TRY(add_pair(p, trial, maker, reader, copy->slot, err));
    const int max_runs = p->tester.max_runs;
    p->tester.max_runs = p->budget * 3 / 4;
    const mr_status status = extend(p, maker, reader, copy->slot, err);
    p->tester.max_runs = max_runs;
    return status;
}
