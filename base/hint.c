#include "base/hint.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/name.h"

#define PLAIN "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+.,/:@%="

/* Takes over `text`. */
static mr_shell_text finish(mr_text *text)
{
    mr_shell_text out;
    const bool fits = !text->failed && text->size < sizeof out.text;
    snprintf(out.text, sizeof out.text, "%s", fits ? mr_text_string(text) : "...");
    mr_text_free(text);
    return out;
}

/* What cannot be printed needs the $'...' of bash, zsh and POSIX 2024. No quote stands inside it,
 * so a shell that lacks the form still sees one word and runs nothing. */
static void add_word(mr_text *out, const char *word)
{
    const size_t size = strlen(word);
    mr_text printable = {0};
    mr_name_add_printable(&printable, word, size);
    const bool needs_escapes = printable.size != size;
    mr_text_free(&printable);
    if (size > 0 && strspn(word, PLAIN) == size && *word != '=') {
        mr_text_add(out, word);
        return;
    }
    mr_text_add(out, needs_escapes ? "$'" : "'");
    for (const unsigned char *at = (const unsigned char *)word; *at; at++) {
        if (needs_escapes && (*at < ' ' || *at > '~' || *at == '\'' || *at == '\\'))
            mr_text_format(out, "\\%03o", *at);
        else if (*at == '\'')
            mr_text_add(out, "'\\''");
        else
            mr_text_append(out, at, 1);
    }
    mr_text_add(out, "'");
}

mr_shell_text mr_shell_quote(const char *word)
{
    mr_text text = {0};
    add_word(&text, word);
    return finish(&text);
}

/* $MODELREPO_DB may have been set for one command only, so a hint does not count on it. */
static bool is_default_store(const char *path)
{
    const char *chosen = getenv("MODELREPO_DB");
    return mr_path_same_file(path, "models.db") &&
           (!chosen || !*chosen || mr_path_same_file(path, chosen));
}

mr_shell_text mr_hint(const char *store_path, const char *verb, const char *operand,
                      const char *options)
{
    const bool reads_as_option = operand && *operand == '-';
    mr_text line = {0};
    mr_text_format(&line, "modelrepo %s", verb);
    if (operand && !reads_as_option)
        mr_text_format(&line, " %s", mr_shell_quote(operand).text);
    if (options && *options)
        mr_text_format(&line, " %s", options);
    if (store_path && *store_path && !is_default_store(store_path))
        mr_text_format(&line, " --db %s", mr_shell_quote(store_path).text);
    if (reads_as_option)
        mr_text_format(&line, " -- %s", mr_shell_quote(operand).text);
    return finish(&line);
}
