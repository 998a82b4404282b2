/* Each command runs under a supervisor process of its own. The supervisor is a subreaper, so every
 * orphaned descendant becomes its child, even one that left the process group. It ends them all
 * when the command ends or when its socket closes, which also happens if modelrepo is killed. */
#include "verify/runner/process.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    MAX_ARGUMENTS = 8,
    SOCKET_FD = 3, /* in the supervisor */
    TICK_MS = 50,
    SHELL_CANNOT_EXECUTE = 126,
    SHELL_CANNOT_FIND = 127,
    SHELL_SIGNALLED = 128
};

static void become_command(char *const *argv)
{
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGXFSZ, SIG_DFL);
    signal(SIGPIPE, SIG_DFL);
    setpgid(0, 0);
    close(SOCKET_FD);
    execv("/bin/sh", argv);
    _exit(SHELL_CANNOT_FIND);
}

static pid_t parent_of(long pid)
{
    char text[512];
    snprintf(text, sizeof text, "/proc/%ld/stat", pid);
    const int fd = open(text, O_RDONLY);
    if (fd < 0)
        return 0;
    const ssize_t got = read(fd, text, sizeof text - 1);
    close(fd);
    text[got > 0 ? got : 0] = '\0';
    const char *name_end = strrchr(text, ')'); /* "pid (name) S parent ..." */
    return name_end && strlen(name_end) > 4 ? (pid_t)strtol(name_end + 4, NULL, 10) : 0;
}

/* Returns whether it found any. */
static bool kill_children(void)
{
    bool found = false;
    DIR *processes = opendir("/proc");
    for (const struct dirent *entry; processes && (entry = readdir(processes));) {
        const long pid = strtol(entry->d_name, NULL, 10);
        if (pid > 0 && parent_of(pid) == getpid())
            found |= kill((pid_t)pid, SIGKILL) == 0;
    }
    if (processes)
        closedir(processes);
    return found;
}

/* The command is reaped only after its group is signalled, so its id cannot have been reused. */
static int end_descendants(pid_t command)
{
    int status = 0;
    kill(-command, SIGKILL);
    kill(command, SIGKILL);
    waitpid(command, &status, 0);
    for (pid_t reaped; (reaped = waitpid(-1, NULL, WNOHANG)) >= 0;)
        if (reaped == 0 && (!kill_children() || waitpid(-1, NULL, 0) < 0))
            break;
    return WIFSIGNALED(status) ? SHELL_SIGNALLED + WTERMSIG(status) : WEXITSTATUS(status);
}

static void wait_for_command(pid_t command, int signal_fd)
{
    struct pollfd fds[] = {{SOCKET_FD, POLLIN, 0}, {signal_fd, POLLIN, 0}};
    while (!fds[0].revents) {
        siginfo_t ended = {0};
        if (waitid(P_PID, (id_t)command, &ended, WEXITED | WNOHANG | WNOWAIT) != 0 || ended.si_pid)
            return;
        poll(fds, MR_COUNT(fds), TICK_MS);
        struct signalfd_siginfo taken;
        if (fds[1].revents && read(signal_fd, &taken, sizeof taken) < 0)
            fds[1].fd = -1;
    }
}

/* Makes these the descriptors 0 to 3, and drops the program's own, among them the sockets of other
 * supervisors. */
static void keep_only(int input_fd, int output_fd, int socket_fd)
{
    int fds[] = {input_fd, output_fd, output_fd, socket_fd};
    for (int i = 0; i <= SOCKET_FD; i++)
        fds[i] = fcntl(fds[i], F_DUPFD, SOCKET_FD + 1);
    for (int i = 0; i <= SOCKET_FD; i++)
        dup2(fds[i], i);
    closefrom(SOCKET_FD + 1);
}

static void supervise(char *const *argv)
{
    sigset_t signals;
    sigfillset(&signals);
    sigprocmask(SIG_SETMASK, &signals, NULL);
    signal(SIGCHLD, SIG_DFL);
    setpgid(0, 0);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    const int signal_fd = signalfd(-1, &signals, SFD_CLOEXEC);

    const pid_t command = fork();
    if (command < 0)
        _exit(1);
    if (command == 0)
        become_command(argv);
    wait_for_command(command, signal_fd);
    const int exit_code = end_descendants(command);
    _exit(send(SOCKET_FD, &exit_code, sizeof exit_code, MSG_NOSIGNAL) < 0);
}

static void close_once(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

/* Standard input is a socket, so that writing to a command that has died raises no SIGPIPE. */
static mr_status start(mr_process *out, const char *script, const char *const *arguments,
                       bool with_input, mr_error *err)
{
    const char *argv[MAX_ARGUMENTS + 5] = {"sh", "-c", script, "sh"};
    for (size_t i = 0; i < MAX_ARGUMENTS && arguments[i]; i++)
        argv[4 + i] = arguments[i];

    int control[2] = {-1, -1};
    int input[2] = {-1, -1};
    int output[2] = {-1, -1};
    const bool opened = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, control) == 0 &&
                        pipe2(output, O_CLOEXEC) == 0 &&
                        (with_input ? socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, input) == 0
                                    : (input[1] = open("/dev/null", O_RDONLY | O_CLOEXEC)) >= 0);
    *out = (mr_process){.supervisor = opened ? fork() : -1,
                        .control_fd = control[0],
                        .input_fd = input[0],
                        .output_fd = output[0]};
    if (out->supervisor == 0) {
        keep_only(input[1], output[1], control[1]);
        supervise((char *const *)argv);
    }
    const mr_status status =
        out->supervisor < 0 ? mr_fail_errno(err, "cannot start the runner") : MR_OK;
    close_once(&control[1]);
    close_once(&input[1]);
    close_once(&output[1]);
    if (status != MR_OK)
        mr_process_stop(out, 0);
    return status;
}

mr_status mr_process_start(mr_process *out, const char *script, const char *const *arguments,
                           mr_error *err)
{
    return start(out, script, arguments, true, err);
}

/* Reads no more than half the tail holds, so that a line of up to that length is seen whole. */
static void read_tail(mr_process *process)
{
    char *tail = process->end.tail;
    char piece[sizeof process->end.tail / 2];
    const ssize_t got = read(process->output_fd, piece, sizeof piece);
    if (got <= 0) {
        close_once(&process->output_fd);
        return;
    }
    const size_t room = sizeof process->end.tail - 1 - (size_t)got;
    const size_t held = strlen(tail);
    const size_t kept = held < room ? held : room;
    memmove(tail, tail + held - kept, kept);
    for (size_t i = 0; i < (size_t)got; i++)
        tail[kept + i] = piece[i] ? piece[i] : ' ';
    tail[kept + (size_t)got] = '\0';
}

mr_status mr_process_await(char **found, mr_process *process, const char *input, const char *marker,
                           double timeout_seconds, mr_error *err)
{
    const double deadline = mr_now() + timeout_seconds;
    mr_process_end *end = &process->end;
    for (*found = NULL; !process->exited;) {
        MR_TRY(mr_deadline_check(NULL, "the runner", err));
        end->timed_out = timeout_seconds > 0 && mr_now() > deadline;
        if (end->timed_out)
            break;
        struct pollfd fds[] = {{process->output_fd, POLLIN, 0},
                               {process->control_fd, POLLIN, 0},
                               {*input ? process->input_fd : -1, POLLOUT, 0}};
        if (poll(fds, MR_COUNT(fds), TICK_MS) <= 0)
            continue;
        if (fds[2].revents) {
            const ssize_t sent = send(fds[2].fd, input, strlen(input), MSG_NOSIGNAL | MSG_DONTWAIT);
            input += sent >= 0 ? (size_t)sent : errno == EAGAIN ? 0 : strlen(input);
        }
        /* The supervisor reports after all its descendants have ended, so their output is first. */
        if (fds[0].revents) {
            read_tail(process);
            char *line = marker ? strstr(end->tail, marker) : NULL;
            *found = line && strchr(line, '\n') ? line : NULL;
            if (*found)
                break;
        } else if (fds[1].revents) {
            process->exited = true;
            if (recv(fds[1].fd, &end->exit_code, sizeof end->exit_code, 0) <= 0)
                return mr_fail(err, MR_IO, "cannot start a process for the runner");
        }
    }
    return MR_OK;
}

void mr_process_stop(mr_process *process, double grace_seconds)
{
    char *found = NULL;
    close_once(&process->input_fd);
    if (grace_seconds > 0)
        (void)mr_process_await(&found, process, "", NULL, grace_seconds, &(mr_error){0});
    close_once(&process->control_fd);
    while (process->supervisor > 0 && waitpid(process->supervisor, NULL, 0) < 0 && errno == EINTR)
        ;
    close_once(&process->output_fd);
}

mr_status mr_process_run(mr_process_end *out, const char *script, const char *const *arguments,
                         double timeout_seconds, mr_error *err)
{
    mr_process process;
    char *found = NULL;
    MR_TRY(start(&process, script, arguments, false, err));
    const mr_status status = mr_process_await(&found, &process, "", NULL, timeout_seconds, err);
    mr_process_stop(&process, 0);
    *out = process.end;
    return status;
}

int mr_process_signal(const mr_process_end *end)
{
    const int signal = end->exit_code - SHELL_SIGNALLED;
    return signal > 0 && signal < SIGRTMIN ? signal : 0;
}

mr_status mr_process_judge(const mr_process_end *end, const char *command, double timeout_seconds,
                           mr_error *err)
{
    const int code = end->exit_code;
    if (end->timed_out)
        return mr_fail(err, MR_INVALID, "the runner ran past its time-out of %g s",
                       timeout_seconds);
    if (code == SHELL_CANNOT_EXECUTE || code == SHELL_CANNOT_FIND)
        return mr_fail(err, MR_NOT_FOUND, "cannot start the runner '%s'", command);
    if (mr_process_signal(end))
        return mr_fail(err, MR_INVALID, "the runner crashed with signal %d (%s)",
                       code - SHELL_SIGNALLED, sigdescr_np(code - SHELL_SIGNALLED));
    return code == 0 ? MR_OK : mr_fail(err, MR_INVALID, "the runner exited with status %d", code);
}

void mr_process_quote(const mr_process_end *end, mr_error *err)
{
    size_t said = strlen(end->tail);
    while (said > 0 && strchr(" \r\n", end->tail[said - 1]))
        said--;
    if (said > 0)
        mr_error_set(err, "%.700s; it said:\n%.*s", err->message, (int)said, end->tail);
}
