/* Built-in targets that a later release has corrected. A version keeps the definition it has. */
#ifndef MR_VERIFY_HAZARDS_CORRECTED_H
#define MR_VERIFY_HAZARDS_CORRECTED_H

#include "verify/hazards/target.h"

/* Gives today's definition if `target` is a built-in one of an earlier release and says something
 * else, in more than its notes. Otherwise gives NULL, as for a team's own target of that name. */
mr_status mr_target_correction(mr_target **out, const mr_target *target, mr_error *err);

#endif
