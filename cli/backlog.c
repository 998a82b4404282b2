/* Standard output to a pipe. A command that blocked on a pager in the middle of a query or a change
 * would keep the store locked for as long as the pager is open. So what the pipe has no room for
 * waits in memory, and the command waits for the reader only after it has closed the store. */
#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/deadline.h"
#include "cli/frame.h"

enum {
    MAX_BACKLOG_BYTES = 64 << 20
};

static mr_text backlog;
static size_t sent_bytes; /* of the backlog */
static size_t allowed_bytes = MAX_BACKLOG_BYTES;

/* Writes what the pipe takes at once, and waits while more than is allowed would be left. */
static bool send_backlog(void)
{
    while (sent_bytes < backlog.size) {
        const size_t left = backlog.size - sent_bytes;
        const bool waits = left > allowed_bytes && !mr_interrupted();
        const int ready = poll(&(struct pollfd){STDOUT_FILENO, POLLOUT, 0}, 1, waits ? -1 : 0);
        if (ready == 0)
            break;
        const ssize_t written = ready < 0 ? -1
                                          : write(STDOUT_FILENO, backlog.bytes + sent_bytes,
                                                  left < PIPE_BUF ? left : PIPE_BUF);
        if (written < 0 && errno != EINTR && errno != EAGAIN)
            return false;
        sent_bytes += written > 0 ? (size_t)written : 0;
    }
    if (sent_bytes > backlog.size / 2) {
        backlog.size -= sent_bytes;
        memmove(backlog.bytes, backlog.bytes + sent_bytes, backlog.size + 1);
        sent_bytes = 0;
    }
    return true;
}

static ssize_t add_to_backlog(void *unused, const char *bytes, size_t size)
{
    (void)unused;
    mr_text_append(&backlog, bytes, size);
    return !backlog.failed && send_backlog() ? (ssize_t)size : 0;
}

void cli_backlog_begin(void)
{
    struct stat out;
    struct stat errors;
    if (fstat(STDOUT_FILENO, &out) != 0 || !(S_ISFIFO(out.st_mode) || S_ISSOCK(out.st_mode)))
        return;
    FILE *stream = fopencookie(NULL, "w", (cookie_io_functions_t){.write = add_to_backlog});
    if (!stream)
        return;
    stdout = stream;
    /* As after "2>&1": messages keep their place among the output, and do not block either. */
    if (fstat(STDERR_FILENO, &errors) == 0 && errors.st_dev == out.st_dev &&
        errors.st_ino == out.st_ino)
        stderr = stream;
}

bool cli_backlog_end(void)
{
    allowed_bytes = 0;
    return send_backlog();
}
