/* Pulling from a remote, with every version analysed before it is kept. */
#ifndef MR_API_PULL_H
#define MR_API_PULL_H

#include "repo/remote/exchange.h"

/* As mr_pull, and sets the hooks. */
mr_status mr_pull_and_analyse(mr_exchange *exchange, mr_error *err);

#endif
