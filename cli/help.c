/* --help, from the commands' own descriptions. */
#include <string.h>

#include "cli/frame.h"

enum {
    WIDTH = 88,
    OPTION_COLUMN = 27
};

/* Continues a line that has reached `indent`, breaking between words. */
static void print_wrapped(FILE *to, const char *text, int indent)
{
    int column = indent;
    for (text += strspn(text, " \n"); *text; text += strspn(text, " \n")) {
        const int length = (int)strcspn(text, " \n");
        if (column > indent && column + 1 + length > WIDTH)
            column = fprintf(to, "\n%*s", indent, "") - 1;
        column += fprintf(to, "%s%.*s", column > indent ? " " : "", length, text);
        text += length;
    }
    fputc('\n', to);
}

static void print_options(FILE *to, const cli_option *option)
{
    for (; option && option->name; option++) {
        int column =
            option->letter ? fprintf(to, "  -%c, ", option->letter) : fprintf(to, "      ");
        column += fprintf(to, "--%s %s ", option->name, option->value ? option->value : "");
        if (column > OPTION_COLUMN)
            column = fprintf(to, "\n") - 1;
        fprintf(to, "%*s", OPTION_COLUMN - column, "");
        print_wrapped(to, option->help, OPTION_COLUMN);
    }
}

static void print_command(FILE *to, const cli_command *command)
{
    const char *operands = command->operands ? command->operands : "";
    fprintf(to, "Usage: modelrepo %s %s%s[OPTIONS]\n\n%s.\n\n", command->name, operands,
            *operands ? " " : "", command->summary);
    print_wrapped(to, command->description, 0);
    fputs("\nOptions:\n", to);
    print_options(to, command->options);
    print_options(to, cli_common_options);
    fputs("\nExample:\n", to);
    for (const char *line = command->example; *line; line += strspn(line, "\n")) {
        const int length = (int)strcspn(line, "\n");
        fprintf(to, "  %.*s\n", length, line);
        line += length;
    }
}

static void print_overview(FILE *to)
{
    fputs("Usage: modelrepo COMMAND [OPERANDS] [OPTIONS]\n\n"
          "Find, repair and verify in-place hazards in neural network models.\n",
          to);
    const cli_command *command;
    for (size_t i = 0; (command = cli_command_at(i)); i++) {
        if (i == 0 || command->group != cli_command_at(i - 1)->group)
            fprintf(to, "\n%s:\n", cli_group_title(command->group));
        fprintf(to, "  %-10s%s\n", command->name, command->summary);
    }
    fputs("\nOptions of every command:\n", to);
    print_options(to, cli_common_options);
    fputs("\nA REF is NAME (its latest version), NAME:3, NAME@TAG or the start of a digest.\n"
          "Exit status: 0 clean, 1 findings, 2 could not do the job.\n\n"
          "Example:\n"
          "  modelrepo import model.onnx --fix --record\n"
          "  modelrepo verify\n",
          to);
}

void cli_help(FILE *to, const cli_command *command)
{
    if (command)
        print_command(to, command);
    else
        print_overview(to);
}
