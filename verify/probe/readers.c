/* Some runtimes guard a tensor by asking which of its readers work in place, and give some of those
 * a private copy. An operator may count as such a reader although it damages nothing. That shows
 * when it changes the outcome of a test graph in which it takes the place of a neutral reader. */
#include "verify/probe/prober.h"

static const mr_pattern telling[] = {{.use = MR_VICTIM_OUTPUT, .peer = MR_AFTER},
                                     {.use = MR_VICTIM_LATER, .peer = MR_BEFORE}};

static const mr_flaw *write_of(const mr_prober *p, const mr_suspect *s)
{
    return mr_prober_flaw(p, s->test.writer->name, s->test.slot, false);
}

/* Whether no writer damaged a later peer, though the guard of some let it take the tensor. An
 * overwrite would not show that, as Relu may be applied twice. */
static bool peers_get_copies(const mr_prober *p)
{
    const size_t pattern = mr_pattern_with(&p->set, MR_VICTIM_PEER);
    bool seen = false;
    for (const mr_suspect *s = p->suspects; s < p->suspects + p->suspect_count; s++) {
        const mr_flaw *flaw = write_of(p, s);
        if (flaw && s->outcomes[pattern] == MR_TEST_WRONG)
            return false;
        seen |= flaw && flaw->effect == MR_RULE_TAKE && s->outcomes[pattern] == MR_TEST_RIGHT &&
                !(flaw->guard & p->set.blocked_by[pattern]);
    }
    return seen;
}

static mr_status sort_readers(mr_prober *p, const mr_suspect *writer, mr_error *err)
{
    mr_learnt_target *learnt = p->learnt;
    mr_test_outcome outcomes[MR_COUNT(telling)][MR_MAX_PROBED_OPS];
    mr_test_graph tests[MR_MAX_PROBED_OPS];
    size_t count = 0;
    size_t neutral = 0;
    for (size_t i = 0; i < p->op_count; i++) {
        const mr_probed_op *op = &p->ops[i];
        neutral = op == p->neutrals.ops[0] ? count : neutral;
        if (op != p->neutrals.ops[0] && mr_prober_flaw(p, op->name, op->first_slot, false)) {
            MR_TRY(mr_words_add(&learnt->in_place, &learnt->arena, op->name, err));
        } else if (p->alone[i] == MR_TEST_RIGHT || p->alone[i] == MR_TEST_WRONG) {
            tests[count] = writer->test;
            tests[count++].peer = op;
        }
    }
    for (size_t k = 0; k < MR_COUNT(telling); k++) {
        for (size_t i = 0; i < count; i++)
            tests[i].pattern = telling[k];
        MR_TRY(mr_prober_run(outcomes[k], p, tests, count, err));
    }
    for (size_t i = 0; i < count; i++) {
        bool ran = true;
        bool differs = false;
        for (size_t k = 0; k < MR_COUNT(telling); k++) {
            ran &= outcomes[k][i] == MR_TEST_RIGHT || outcomes[k][i] == MR_TEST_WRONG;
            differs |= outcomes[k][i] != outcomes[k][neutral];
        }
        if (ran)
            MR_TRY(mr_words_add(differs ? &learnt->in_place : &learnt->only_reading, &learnt->arena,
                                tests[i].peer->name, err));
    }
    return MR_OK;
}

mr_status mr_learn_readers(mr_prober *p, mr_error *err)
{
    const mr_suspect *writer = NULL;
    bool matters = p->learnt->private_copies = peers_get_copies(p);
    for (const mr_suspect *s = p->suspects; s < p->suspects + p->suspect_count; s++) {
        const mr_flaw *flaw = write_of(p, s);
        matters |= flaw && flaw->guard >> MR_CLAUSE_ALL_IN_PLACE & 1;
        writer = flaw && !writer ? s : writer;
    }
    return matters && writer ? sort_readers(p, writer, err) : MR_OK;
}
