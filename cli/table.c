/* The table of commands. */
#include "cli/frame.h"

#define COMMAND(name) extern const cli_command cli_##name;
#include "gen/commands.inc"
#undef COMMAND

static const cli_command *const commands[] = {
#define COMMAND(name) &cli_##name,
#include "gen/commands.inc" /* NOLINT(readability-duplicate-include): now for the rows */
#undef COMMAND
    NULL};

const cli_option cli_common_options[] = {
    {.name = "db", .value = "FILE", .help = "the store; else $MODELREPO_DB, else ./models.db"},
    {.name = "json", .help = "print one JSON object"},
    {.name = "help", .letter = 'h', .help = "show this help"},
    {0},
};

static bool comes_before(size_t a, size_t b)
{
    if (commands[a]->group != commands[b]->group)
        return commands[a]->group < commands[b]->group;
    return commands[a]->order != commands[b]->order ? commands[a]->order < commands[b]->order
                                                    : a < b;
}

const cli_command *cli_command_at(size_t index)
{
    for (size_t candidate = 0; commands[candidate]; candidate++) {
        size_t earlier = 0;
        for (size_t other = 0; commands[other]; other++)
            earlier += comes_before(other, candidate);
        if (earlier == index)
            return commands[candidate];
    }
    return NULL;
}

const char *cli_group_title(cli_group group)
{
    static const char *const titles[] = {
        [CLI_MAIN_JOB] = "The main job",
        [CLI_INSPECT] = "Looking inside",
        [CLI_REWRITE] = "Rewriting and planning",
        [CLI_KEEP] = "Keeping and sharing the store",
    };
    return titles[group];
}
