#include "tests/support/support.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"

mr_error test_error;

static mr_arena paths;
static mr_text folder;
static pid_t folder_owner;

void check_contains(const char *text, const char *words, const char *file, int line)
{
    if (text && strstr(text, words))
        return;
    print_error("expected \"%s\" in: %s\n", words, text ? text : "NULL");
    _fail(file, line);
}

void check_status(mr_status got, mr_status want, const char *words, const char *file, int line)
{
    if (got != want) {
        print_error("expected status %d but got %d: %s\n", want, got,
                    got == MR_OK ? "success" : test_error.message);
        _fail(file, line);
    }
    check_contains(test_error.message, words, file, line);
}

mr_graph *test_graph(const char *format, ...)
{
    mr_text text = {0};
    va_list args;
    va_start(args, format);
    mr_text_format_list(&text, format, args);
    va_end(args);
    mr_graph *graph = NULL;
    const mr_status status = graph_from_text(&graph, mr_text_string(&text), &test_error);
    mr_text_free(&text);
    assert_ok(status);
    return graph;
}

mr_array test_array(const char *text)
{
    mr_array array = {0};
    assert_ok(array_from_text(&array, text, &test_error));
    return array;
}

static void remove_folder(void)
{
    if (getpid() == folder_owner)
        mr_folder_remove(folder.bytes);
}

MR_PRINTF(2, 0) static const char *path_in(const char *parent, const char *format, va_list args)
{
    mr_text name = {0};
    mr_text_format_list(&name, format, args);
    const char *path = mr_arena_format(&paths, "%s/%s", parent, mr_text_string(&name));
    mr_text_free(&name);
    assert_non_null(path);
    return path;
}

const char *test_path(const char *format, ...)
{
    if (!folder_owner) {
        assert_ok(mr_folder_make_temporary(&folder, &test_error));
        folder_owner = getpid();
        atexit(remove_folder);
    }
    va_list args;
    va_start(args, format);
    const char *path = path_in(folder.bytes, format, args);
    va_end(args);
    return path;
}

const char *test_sample(const char *format, ...)
{
    const char *samples = getenv("SAMPLES");
    if (!samples || !*samples)
        skip();
    va_list args;
    va_start(args, format);
    const char *path = path_in(samples, format, args);
    va_end(args);
    return path;
}
