/* What the analysis of a model leaves out. It follows from the graph, the target and the model's
 * files alone, so it is the same for a file, a stored version and a pulled one. */
#ifndef MR_VERIFY_MODEL_GAPS_H
#define MR_VERIFY_MODEL_GAPS_H

#include "import/common/gap.h"
#include "verify/model/analyse.h"

/* Finds the gaps and adds them to `analysis`, which is that of `model`. */
mr_status mr_gaps_store(const mr_analysis *analysis, const mr_model_view *model, mr_error *err);

/* The analysis's rows of the view `unchecked`. `out` is empty but for its arena. */
mr_status mr_gaps_load(mr_gaps *out, const mr_analysis *analysis, mr_error *err);

/* How many of the gaps hold hazards. Each counts as one hazard of the kind MR_NOT_CHECKED. */
size_t mr_gaps_with_hazards(const mr_gaps *gaps);

/* The part of mr_gaps_store that concerns If and loops. */
mr_status mr_gaps_add_bodies(mr_gaps *gaps, const mr_analysis *analysis, const mr_model_view *model,
                             mr_error *err);

#endif
