/* Hunting for a runtime's bugs, and writing each as a test folder beside a target file. */
#ifndef MR_API_HUNT_H
#define MR_API_HUNT_H

#include "api/workspace.h"
#include "verify/hunt/hunt.h"

#define MR_HUNTED_TARGET "target.json"

/* The options' `found` and `context` are not used. `out` has what was found and written even after
 * a failure or an interrupt; free it either way. */
mr_status mr_hunt_into(mr_hunt *out, const mr_workspace *workspace, const char *folder,
                       const mr_hunt_options *options, mr_error *err);

#endif
