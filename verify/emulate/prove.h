/* Demonstrating hazards by execution, with no help from the rules that reported them. */
#ifndef MR_VERIFY_EMULATE_PROVE_H
#define MR_VERIFY_EMULATE_PROVE_H

#include "verify/emulate/emulate.h"

typedef struct mr_proof {
    bool happened;
    bool forced_branch;  /* only once each If was made to take a branch */
    bool forced_order;   /* with the writer run as early as it can be */
    bool alone;          /* the counts are of this writer's damage, not of all writers' */
    bool stopped;        /* the damage stopped the run, so that no output was made */
    bool past_limit;     /* a limit stopped the run, for whatever cause; nothing is counted */
    bool second_run;     /* the counts are of the run after the one that damaged a constant */
    int outputs_changed; /* of `output_count` */
    int output_count;
    int64_t elements_changed; /* of `element_count`, in all outputs together */
    int64_t element_count;
} mr_proof;

/* Fills one proof for each hazard, of which only the writer and the kind are looked at.
 * mr_inputs_generate makes suitable inputs. Fails with MR_UNSUPPORTED as mr_emulate does. */
mr_status mr_prove(mr_proof *proofs, const mr_emulation *emulation, const mr_hazard *hazards,
                   size_t hazard_count, const mr_tensor_map *inputs, mr_error *err);

/* Appends one line, such as "happened: 1 of 2 outputs changed (501 of 512 values)". */
void mr_proof_describe(mr_text *out, const mr_proof *proof);

#endif
