/* Telling int8 sums that saturate from other faults, by the runtime's option that stops them. */
#ifndef MR_VERIFY_REDUCE_SATURATION_H
#define MR_VERIFY_REDUCE_SATURATION_H

#include "verify/noise/judge.h"

/* If the model is quantised and the job's runner has such an option, runs it again with that.
 * If that cures a failure, or halves the error of a narrow pass, sets `*out` and adds a note. */
mr_status mr_note_saturation(bool *out, mr_text *notes, const mr_judgement *judgement,
                             const mr_judge_job *job, const mr_noise *noise, mr_error *err);

#endif
