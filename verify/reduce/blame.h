/* Finding the node at which an outside runtime adds error of its own. */
#ifndef MR_VERIFY_REDUCE_BLAME_H
#define MR_VERIFY_REDUCE_BLAME_H

#include "verify/noise/judge.h"

/* Its context is the mr_runner that gave the outputs. */
mr_examiner mr_blame_by_parts;

#endif
