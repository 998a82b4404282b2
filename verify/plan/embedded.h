/* Memory plans that a model's own file holds, and that its runtime takes on trust. */
#ifndef MR_VERIFY_PLAN_EMBEDDED_H
#define MR_VERIFY_PLAN_EMBEDDED_H

#include "verify/model/loaded.h"
#include "verify/plan/plan.h"

/* Checks TFLite Micro's offline plan as mr_plan_check would, with the findings in the model's
 * arena. `*name` is what to call the plan, or NULL if the model has none. */
mr_status mr_plan_check_embedded(mr_plan_finding **out, size_t *count, const char **name,
                                 mr_loaded_model *loaded, mr_error *err);

#endif
