/* Writes the man page or the bash completion from the commands' own descriptions.
 * usage: describe man|bash */
#include <string.h>

#include "cli/frame.h"

/* Text for roff: nothing in it may start a request or an escape. */
static void put_roff(const char *text)
{
    fputs("\\&", stdout);
    for (; *text; text++) {
        if (*text == '\\')
            fputs("\\e", stdout);
        else if (*text == '-')
            fputs("\\-", stdout);
        else if (*text == '\'')
            fputs("\\(aq", stdout);
        else if (*text == '\n')
            fputs("\n\\&", stdout);
        else
            putchar(*text);
    }
}

static void man_options(const cli_option *option)
{
    for (; option && option->name; option++) {
        fputs("\n.TP\n\\fB", stdout);
        if (option->letter)
            printf("\\-%c, ", option->letter);
        fputs("\\-\\-", stdout);
        put_roff(option->name);
        fputs("\\fP \\fI", stdout);
        put_roff(option->value ? option->value : "");
        fputs("\\fP\n", stdout);
        put_roff(option->help);
    }
}

static void man_command(const cli_command *command)
{
    printf("\n.SS \"%s %s\"\n", command->name, command->operands ? command->operands : "");
    put_roff(command->summary);
    fputs(".\n", stdout);
    put_roff(command->description);
    man_options(command->options);
    fputs("\n.PP\n.EX\n", stdout);
    put_roff(command->example);
    fputs("\n.EE", stdout);
}

static void man_page(void)
{
    fputs(
        ".TH MODELREPO 1 \"\" \"modelrepo " MR_VERSION "\"\n"
        ".SH NAME\n"
        "modelrepo \\- find, repair and verify in-place hazards in neural network models\n"
        ".SH SYNOPSIS\n"
        ".B modelrepo\n.I COMMAND\n.RI [ OPERANDS ]\n.RI [ OPTIONS ]\n"
        ".SH DESCRIPTION\n"
        "Inference runtimes save memory by running operators in place.\n"
        "When another reader still needs the overwritten buffer, a valid model silently gives\n"
        "wrong answers.\n"
        "modelrepo stores models in SQLite, finds these hazards with SQL, repairs them with\n"
        "copies, and keeps reference outputs to test runtimes against.\n"
        ".PP\nA\n.I REF\nis NAME (its latest version), NAME:3, NAME@TAG or the start of a digest.\n"
        "A\n.I TARGET\ndescribes where one runtime shares buffers.\n"
        ".SH OPTIONS\nEvery command takes these.",
        stdout);
    man_options(cli_common_options);
    fputs("\n.SH COMMANDS", stdout);
    for (size_t i = 0; cli_command_at(i); i++)
        man_command(cli_command_at(i));
    fputs("\n.SH \"EXIT STATUS\"\n"
          ".TP\n0\nClean.\n"
          ".TP\n1\nFindings: hazards, mismatches, differences or damage.\n"
          ".TP\n2\nThe job could not be done, or there was nothing to check or verify.\n"
          ".SH ENVIRONMENT\n"
          ".TP\n.B MODELREPO_DB\nThe store.\n"
          ".TP\n.B MODELREPO_TARGET\nThe default target for imports and model files.\n"
          ".TP\n.B MODELREPO_ISA\nForces a kernel set: scalar, avx2, avx512, avx512vnni or neon.\n"
          ".TP\n.BR HF_TOKEN \", \" HF_ENDPOINT\nFor hf:// addresses.\n"
          ".TP\n.B NO_COLOR\nTurns colour off.\n"
          ".SH \"SEE ALSO\"\n.BR sqlite3 (1),\nand the manual in share/doc/modelrepo.\n",
          stdout);
}

static void bash_options(const cli_option *option)
{
    for (; option && option->name; option++)
        printf(" --%s", option->name);
}

static void bash_completion(void)
{
    fputs("# shellcheck shell=bash\n"
          "# Bash completion for modelrepo. Where nothing here fits, bash offers files.\n"
          "_modelrepo() {\n"
          "    local word=${COMP_WORDS[COMP_CWORD]} command='' options='' store=() i\n"
          "    for ((i = 1; i < COMP_CWORD; i++)); do\n"
          "        case ${COMP_WORDS[i]} in\n"
          "        --db) store=(--db \"${COMP_WORDS[++i]}\") ;;\n"
          "        -*) ;;\n"
          "        *) command=${command:-${COMP_WORDS[i]}} ;;\n"
          "        esac\n"
          "    done\n"
          "    case $command in\n",
          stdout);
    for (size_t i = 0; cli_command_at(i); i++) {
        printf("    %s) options='", cli_command_at(i)->name);
        bash_options(cli_command_at(i)->options);
        fputs("' ;;\n", stdout);
    }
    fputs("    esac\n"
          "    COMPREPLY=()\n"
          "    if [[ $word == -* ]]; then\n"
          "        mapfile -t COMPREPLY < <(compgen -W \"$options",
          stdout);
    bash_options(cli_common_options);
    fputs("\" -- \"$word\")\n"
          "    elif [[ ${COMP_WORDS[COMP_CWORD - 1]} == -* ]]; then\n"
          "        return\n"
          "    elif [[ -z $command ]]; then\n"
          "        mapfile -t COMPREPLY < <(compgen -W '",
          stdout);
    for (size_t i = 0; cli_command_at(i); i++)
        printf("%s ", cli_command_at(i)->name);
    /* Names come from a store, so they never pass through compgen, which would expand them. */
    fputs("' -- \"$word\")\n"
          "    elif [[ $command != import ]]; then\n"
          "        local name\n"
          "        while IFS= read -r name; do\n"
          "            if [[ $name == \"$word\"* ]]; then COMPREPLY+=(\"$(printf %q \"$name\")\"); "
          "fi\n"
          "        done < <(modelrepo \"${store[@]}\" sql 'SELECT model FROM versions WHERE "
          "latest' \\\n"
          "            2>/dev/null | tail -n +2)\n"
          "    fi\n"
          "}\n"
          "complete -o default -F _modelrepo modelrepo\n",
          stdout);
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "man") == 0)
        man_page();
    else if (argc == 2 && strcmp(argv[1], "bash") == 0)
        bash_completion();
    else
        return 2;
    return fflush(stdout) != 0;
}
