/* The state of verifying one case. Private to verify/cases/. */
#ifndef MR_VERIFY_CASES_VERIFIER_H
#define MR_VERIFY_CASES_VERIFIER_H

#include "verify/cases/verify.h"

typedef struct verifier {
    mr_outcome *outcome;
    mr_arena *arena;
    const mr_loaded_model *loaded;
    const mr_recording *recording;
    mr_producer *producer;
    const mr_case_options *options;
    const mr_series *series;
    mr_session *session;     /* which gives the references, if they are not stored */
    mr_tensor_map variables; /* inside the model, as the session has left them */
    mr_noise_steps noise;
    bool has_doubts; /* about an earlier sample */
    /* Of one sample. Each side has its own state, from its own outputs of the step before. */
    int64_t sample;
    mr_tensor_map inputs;
    mr_tensor_map own_inputs; /* the producer's */
    mr_tensor_map expected;
    mr_tensor_map actual;
    mr_tensor_map expected_before;
    mr_arena scratch;
} verifier;

/* Sets the outcome to that of `sample` alone. Samples are tried in order. */
mr_status mr_verifier_try_sample(verifier *v, mr_error *err);

/* After the last that is tried, adds what the layers and the reference's age have to say. */
mr_status mr_verifier_explain(verifier *v, mr_error *err);

#endif
