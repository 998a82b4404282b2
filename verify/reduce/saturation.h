/* Telling int8 sums that saturate from other faults, by the runtime's option that stops them. */
#ifndef MR_VERIFY_REDUCE_SATURATION_H
#define MR_VERIFY_REDUCE_SATURATION_H

#include "verify/noise/judge.h"
#include "verify/runner/runner.h"

/* If the model is quantised and the job's runner has such an option, runs it again with that.
 * If that cures a failure, or halves the error of a narrow pass, sets `*out` and adds a note. */
mr_status mr_note_saturation(bool *out, mr_text *notes, const mr_judgement *judgement,
                             const mr_judge_job *job, const mr_noise *noise, mr_error *err);

/* The job's runner with its option against saturation; NULL if it has none, or needs none here. */
mr_status mr_unsaturated_runner(const mr_runner **out, const mr_judge_job *job, mr_error *err);

/* `effect` is what the runtime does with that option, such as "passes". */
void mr_say_saturation(mr_text *notes, const mr_judge_job *job, const char *effect);

#endif
