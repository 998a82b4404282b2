/* Parsing the command line, and reading options back. Options and operands mix freely, a value
 * follows its option or an equals sign, and "--" ends the options. */
#include <string.h>

#include "base/suggest.h"
#include "cli/frame.h"

static const cli_option *find_in(const cli_option *options, const char *word)
{
    const bool is_long = word[1] == '-';
    const size_t length = is_long ? strcspn(word + 2, "=") : 0;
    for (; options && options->name; options++) {
        if (is_long ? strlen(options->name) == length && !strncmp(options->name, word + 2, length)
                    : options->letter == word[1])
            return options;
    }
    return NULL;
}

/* The value within "--name=value" or "-ovalue", or NULL. */
static const char *attached_value(const char *word)
{
    if (word[1] != '-')
        return word[2] ? word + 2 : NULL;
    const char *equals = strchr(word, '=');
    return equals ? equals + 1 : NULL;
}

static mr_status refuse_option(const cli *c, const char *word, mr_error *err)
{
    if (!c->command)
        return mr_fail(err, MR_INVALID, "unknown option %s; see 'modelrepo --help'", word);
    mr_suggestion closest = {.word = word + strspn(word, "-")};
    for (const cli_option *option = c->command->options; option && option->name; option++)
        mr_suggestion_try(&closest, option->name);
    if (closest.best)
        return mr_fail(err, MR_INVALID, "unknown option %s; did you mean --%s?", word,
                       closest.best);
    return mr_fail(err, MR_INVALID, "unknown option %s; see 'modelrepo %s --help'", word,
                   c->command->name);
}

/* Takes the option at (*words)[0], and the word after it if that is its value. */
static mr_status take_option(cli *c, char ***words, mr_error *err)
{
    const char *word = **words;
    const cli_option *option = c->command ? find_in(c->command->options, word) : NULL;
    if (!option)
        option = find_in(cli_common_options, word);
    if (!option)
        return refuse_option(c, word, err);

    const char *value = attached_value(word);
    if (value && !option->value)
        return mr_fail(err, MR_INVALID, "--%s takes no value", option->name);
    if (!value && option->value && (*words)[1])
        value = *++*words;
    if (option->value && (!value || !*value))
        return mr_fail(err, MR_INVALID, "--%s needs a value: %s", option->name, option->value);
    if (option->value && !option->repeats && cli_has(c, option->name))
        return mr_fail(err, MR_INVALID, "--%s is given twice", option->name);
    return mr_options_add(&c->options, option->name, value, err);
}

static mr_status take_command(cli *c, const char *word, mr_error *err)
{
    mr_suggestion closest = {.word = word};
    for (size_t i = 0; (c->command = cli_command_at(i)); i++) {
        if (strcmp(c->command->name, word) == 0)
            return MR_OK;
        mr_suggestion_try(&closest, c->command->name);
    }
    if (closest.best)
        return mr_fail(err, MR_INVALID, "unknown command '%s'; did you mean '%s'?", word,
                       closest.best);
    return mr_fail(err, MR_INVALID, "unknown command '%s'; see 'modelrepo --help'", word);
}

static mr_status check_operands(const cli *c, mr_error *err)
{
    const cli_command *command = c->command;
    if (!command || cli_has(c, "help"))
        return MR_OK;
    if (c->operand_count < command->min_operands)
        return mr_fail(err, MR_INVALID, "%s needs %s; see 'modelrepo %s --help'", command->name,
                       command->operands, command->name);
    if (c->operand_count > command->max_operands)
        return mr_fail(err, MR_INVALID, "%s has no use for '%s'; see 'modelrepo %s --help'",
                       command->name, c->operands[command->max_operands], command->name);
    return MR_OK;
}

mr_status cli_parse(cli *c, int argc, char **argv, mr_error *err)
{
    c->operands = mr_arena_alloc(&c->arena, (size_t)argc, sizeof *c->operands);
    if (!c->operands)
        return mr_no_memory(err);
    bool options_ended = false;
    for (char **words = argv + 1; *words; words++) {
        const char *word = *words;
        if (!options_ended && strcmp(word, "--") == 0)
            options_ended = true;
        /* An option's name has no space, but a query that opens with a comment does. */
        else if (!options_ended && word[0] == '-' && word[1] && strncmp(word, "-- ", 3) != 0)
            MR_TRY(take_option(c, &words, err));
        else if (c->command)
            c->operands[c->operand_count++] = word;
        else if (strcmp(word, "help") == 0)
            MR_TRY(mr_options_add(&c->options, "help", NULL, err));
        else
            MR_TRY(take_command(c, word, err));
    }
    return check_operands(c, err);
}

const char *cli_value(const cli *c, const char *option)
{
    return mr_option(&c->options, option);
}

bool cli_has(const cli *c, const char *option)
{
    return mr_option_given(&c->options, option);
}

mr_status cli_require(const char **value, const cli *c, const char *option, mr_error *err)
{
    *value = cli_value(c, option);
    if (*value)
        return MR_OK;
    return mr_fail(err, MR_INVALID, "%s needs --%s; see 'modelrepo %s --help'", c->command->name,
                   option, c->command->name);
}
