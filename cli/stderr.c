/* Everything that goes to stderr: errors, notices and, on a terminal, one progress bar. */
#include <inttypes.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "base/deadline.h"
#include "base/name.h"
#include "cli/frame.h"

enum {
    BAR_CELLS = 24,
    TASK_BYTES = 40
};

static const double redraw_seconds = 0.1;

static atomic_bool bar_showing;

void cli_progress_clear(void)
{
    if (atomic_exchange(&bar_showing, false))
        fputs("\r\033[K", stderr);
}

/* Later lines of a message are indented, so that none can pass for a message of its own. */
static void put_message(const char *prefix, const char *message)
{
    mr_text text = {0};
    for (const char *line = message; *line;) {
        const size_t length = strcspn(line, "\n");
        mr_text_add(&text, line == message ? "" : "\n  ");
        mr_name_add_printable(&text, line, length);
        line += length + (line[length] == '\n');
    }
    fflush(stdout);
    cli_progress_clear();
    fprintf(stderr, "%s%s\n", prefix, text.failed ? "out of memory" : mr_text_string(&text));
    fflush(stderr);
    mr_text_free(&text);
}

void cli_complain(const char *message)
{
    put_message("modelrepo: ", message);
}

mr_status cli_go_on(mr_status so_far, mr_error *err, mr_status next, const mr_error *next_err)
{
    if (next == MR_OK)
        return so_far;
    if (so_far != MR_OK)
        cli_complain(err->message);
    *err = *next_err;
    /* A refusal exits with 1, which must not hide an earlier 2. */
    return next == MR_UNVERIFIED && so_far != MR_OK ? so_far : next;
}

static void show_notice(void *context, const char *message)
{
    (void)context;
    put_message("note: ", message);
}

static void draw_bar(const char *task, int64_t done, int64_t total)
{
    mr_text line = {0};
    mr_name_add_printable(&line, task, strnlen(task, TASK_BYTES));
    if (total > 0) {
        const double share = (double)done / (double)total;
        mr_text_add(&line, " [");
        for (int cell = 0; cell < BAR_CELLS; cell++)
            mr_text_add(&line, cell < share * BAR_CELLS ? "#" : ".");
        mr_text_format(&line, "] %3.0f%%", 100 * share);
    } else {
        mr_text_format(&line, " %" PRId64, done);
    }
    fflush(stdout);
    fprintf(stderr, "\r%s\033[K", mr_text_string(&line));
    atomic_store(&bar_showing, true);
    mr_text_free(&line);
}

static void show_progress(void *context, const char *task, int64_t done, int64_t total)
{
    static _Atomic double drawn_at;
    (void)context;
    if (done == total) {
        cli_progress_clear();
    } else if (mr_now() - drawn_at >= redraw_seconds) {
        drawn_at = mr_now();
        draw_bar(task, done, total);
    }
}

mr_observer cli_observer(void)
{
    return (mr_observer){show_notice, isatty(STDERR_FILENO) ? show_progress : NULL, NULL};
}
