/* Noise or bug: the verdict on some outputs, from the model's own noise. */
#ifndef MR_VERIFY_NOISE_JUDGE_H
#define MR_VERIFY_NOISE_JUDGE_H

#include "verify/model/loaded.h"
#include "verify/noise/noise.h"

/* From the best to the worst. */
typedef enum mr_error_kind {
    MR_NOT_JUDGED,
    MR_IDENTICAL,
    MR_ROUNDING,
    MR_REDUCED_PRECISION,
    MR_WRONG
} mr_error_kind;

/* In execution order. */
typedef struct mr_layer_errors {
    mr_layer_error *items;
    size_t count;
    bool own; /* each layer ran on the engine's operands; else errors add up from the inputs */
} mr_layer_errors;

typedef struct mr_judgement {
    mr_error_kind verdict;
    double noise_ratio;     /* of the worst output, if there is a verdict */
    const char *culprit;    /* the node that adds error of its own, or NULL */
    const char *notes;      /* whole lines, or NULL */
    bool doubtful;          /* they say that a pass means little */
    mr_layer_errors layers; /* of a failure, if they could be compared */
} mr_judgement;

typedef struct mr_judge_job mr_judge_job;

/* Looks into outputs that are beyond the noise, and may change the verdict. `narrower` is the half
 * type whose noise would cover them, or unknown. It also sees a narrow pass and a doubtful one, as
 * MR_ROUNDING, and may find a fault behind those. */
typedef mr_status mr_examiner(mr_judgement *judgement, mr_text *notes, const mr_judge_job *job,
                              const mr_noise *noise, mr_dtype narrower, mr_error *err);

struct mr_judge_job {
    const mr_loaded_model *loaded;
    const mr_tensor_map *inputs;
    const mr_tensor_map *expected;
    mr_tensor_map *actual; /* its ties are put into the expected order */
    mr_dtype precision;    /* that is allowed; unknown for the model's own */
    bool may_be_narrower;  /* whatever gave `actual` may have computed in a half type */
    bool says_doubts;      /* a pass rests on the noise, so say where that is large */
    const mr_session_options *limits;
    mr_noise_steps *steps; /* for a model with state; or NULL */
    mr_examiner *examine;  /* or NULL */
    const void *examiner_context;
    mr_arena *arena; /* for the judgement's strings */
};

/* `comparisons` is NULL, or gets an entry for each expected array. */
mr_status mr_judge(mr_judgement *out, mr_comparison *comparisons, const mr_judge_job *job,
                   mr_error *err);

/* The largest noise ratio of the expected arrays; `comparisons` as above. */
double mr_worst_ratio(mr_comparison *comparisons, const mr_noise *noise,
                      const mr_tensor_map *actual, const mr_tensor_map *expected);

/* Whether outputs are within the noise of the engine's own, which need not be the expected ones. */
bool mr_agrees_with_engine(const mr_noise *noise, const mr_judge_job *job,
                           const mr_tensor_map *actual);

/* As in JSON; NULL if there is no verdict. */
const char *mr_error_kind_name(mr_error_kind verdict);

/* "rounding: 0.4 of this model's own noise". */
mr_label mr_judgement_label(const mr_judgement *judgement);

#endif
