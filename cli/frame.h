/* The parts of the command line that main.c puts together. Commands use only cli.h. */
#ifndef MR_CLI_FRAME_H
#define MR_CLI_FRAME_H

#include <stdio.h>

#include "cli/cli.h"

/* --db, --json and --help, ended by a zeroed option. */
extern const cli_option cli_common_options[];

/* The commands in the order of help; NULL past the last. */
const cli_command *cli_command_at(size_t index);
const char *cli_group_title(cli_group group);

/* Sets the command, options and operands. The command stays NULL if the line names none. */
mr_status cli_parse(cli *c, int argc, char **argv, mr_error *err);

/* Help for one command, or for the program if it is NULL. */
void cli_help(FILE *to, const cli_command *command);

/* Writes "modelrepo: " and a message, escaped, to stderr. */
void cli_complain(const char *message);

/* Between these two, printing to a pipe does not wait for its reader. The second waits, and returns
 * false if a write failed. */
void cli_backlog_begin(void);
bool cli_backlog_end(void);

mr_observer cli_observer(void);

/* Removes the progress bar, if one is showing. */
void cli_progress_clear(void);

#endif
