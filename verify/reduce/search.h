/* Finding a few nodes that still fail, in few runs. */
#ifndef MR_VERIFY_REDUCE_SEARCH_H
#define MR_VERIFY_REDUCE_SEARCH_H

#include "verify/reduce/trial.h"

/* `kept`, by position, starts as a set of main-block nodes that fails and ends as a small one. */
mr_status mr_reduce_search(bool *kept, mr_trials *trials, mr_error *err);

#endif
