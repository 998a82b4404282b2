/* What push and pull share. */
#ifndef MR_CLI_EXCHANGE_H
#define MR_CLI_EXCHANGE_H

#include "cli/cli.h"

mr_status cli_exchange(cli *c, bool push, mr_error *err);

#endif
