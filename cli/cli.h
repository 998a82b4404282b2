/* What commands share. Each file cli/commands/NAME.c defines `const cli_command cli_NAME`, and the
 * build lists them. Parsing, --help, the man page and completion all come from that struct. */
#ifndef MR_CLI_CLI_H
#define MR_CLI_CLI_H

#include "api/options.h"
#include "api/workspace.h"
#include "base/json.h"

enum {
    CLI_ANY = INT32_MAX
};

typedef struct cli_option {
    const char *name;  /* without dashes */
    const char *value; /* its placeholder in help, such as "FILE"; NULL for a flag */
    const char *help;
    char letter; /* the short form, if any */
    bool repeats;
} cli_option;

/* Options that mr_options_load reads. */
#define CLI_OPTION_TARGET                                                               \
    {                                                                                   \
        .name = "target", .value = "TARGET", .help = "a target's name or a target file" \
    }
#define CLI_OPTIONS_BINDINGS                                                                     \
    {.name = "dim", .value = "NAME=N", .help = "bind a symbolic dimension", .repeats = true},    \
    {                                                                                            \
        .name = "shape", .value = "INPUT=D,...", .help = "set an input's shape", .repeats = true \
    }

typedef enum cli_group {
    CLI_MAIN_JOB,
    CLI_INSPECT,
    CLI_REWRITE,
    CLI_KEEP
} cli_group;

typedef struct cli cli;

typedef struct cli_command {
    const char *name;
    const char *operands;    /* "[REF...]" */
    const char *summary;     /* one line, in the imperative, without a full stop */
    const char *description; /* a short paragraph for --help and the man page */
    const char *example;     /* command lines, separated by newlines */
    cli_group group;
    int order; /* within the group, in help */
    int min_operands;
    int max_operands;
    const cli_option *options; /* ended by a zeroed one; --db, --json and --help are implied */
    /* A failure is printed and exits 2, or 1 for MR_UNVERIFIED. Otherwise `findings` decides. */
    mr_status (*run)(cli *c, mr_error *err);
} cli_command;

struct cli {
    const cli_command *command;
    const char **operands;
    int operand_count;
    mr_options options;
    bool findings; /* set by the command: exit with 1 */
    /* Under --json, the object to print, else NULL. A command may fill it in and call cli_print
     * without asking which: only one of the two is shown. */
    json_t *json;
    mr_observer observer;   /* notices and progress, on stderr */
    mr_workspace workspace; /* of --db, else $MODELREPO_DB, else models.db */
    mr_arena arena;         /* freed when the command ends */
    bool out_of_memory;     /* while printing; the command then fails when it ends */
};

/* Options, by their long names. api/options.h has the other ways to read them. */

bool cli_has(const cli *c, const char *option);
const char *cli_value(const cli *c, const char *option); /* NULL if not given */

/* Fails if the option is missing. */
mr_status cli_require(const char **value, const cli *c, const char *option, mr_error *err);

/* For a command that goes on after one of its operands fails. Folds the next outcome into the one
 * so far, and prints whichever message will not be printed when the command ends. */
mr_status cli_go_on(mr_status so_far, mr_error *err, mr_status next, const mr_error *next_err);

/* Models. */

/* Opens a REF under --target, --dim and --shape. The caller closes it. */
mr_status cli_load_model(mr_loaded_model **out, cli *c, const char *ref, mr_accepts accepts,
                         mr_error *err);

/* The operands, or if there are none the latest version of every model. Fails if that is none. */
mr_status cli_refs(mr_strings *out, cli *c, mr_error *err);

/* Output. */

/* Prints a result on stdout, unless under --json. Whatever the arguments hold is escaped so that
 * it cannot steer a terminal; only the format's own newlines and tabs are kept. */
void cli_print(cli *c, const char *format, ...) MR_PRINTF(2, 3);

typedef enum cli_style {
    CLI_GOOD,
    CLI_BAD,
    CLI_STRONG,
    CLI_FAINT
} cli_style;

/* As cli_print, in colour where that is wanted. */
void cli_print_styled(cli *c, cli_style style, const char *format, ...) MR_PRINTF(3, 4);

/* Prints text of several lines, each escaped and after `indent`. */
void cli_print_lines(cli *c, const char *indent, const char *lines);

/* Prints aligned columns. `cells` holds `row_count` rows, of which the first is the heading. */
void cli_print_table(cli *c, const char *const *cells, size_t row_count, size_t column_count);

/* Any text, "2.0 kB", and "1 copy" or "3 copies". They live in the command's arena and are never
 * NULL. */
const char *cli_format(cli *c, const char *format, ...) MR_PRINTF(2, 3);
const char *cli_size(cli *c, int64_t size_bytes);
const char *cli_count(cli *c, int64_t count, const char *one, const char *many);

/* Set a key of the --json object, and append to the array under a key. Both take over `value`,
 * and treat a NULL one as memory having run out. Without --json they only release it. */
void cli_json_set(cli *c, const char *key, json_t *value);
void cli_json_append(cli *c, const char *key, json_t *value);

#endif
