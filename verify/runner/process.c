/* Each command runs under a supervisor process of its own. The supervisor is a subreaper, so every
 * orphaned descendant becomes its child, even one that left the process group. It ends them all
 * when the command ends, when time is up, or when its socket closes, which also happens if
 * modelrepo is killed. */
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

#include "base/deadline.h"

enum {
    MAX_ARGUMENTS = 8,
    SOCKET_FD = 3, /* in the supervisor */
    TICK_MS = 50
};

static void become_command(char *const *argv, int output_fd)
{
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGXFSZ, SIG_DFL);
    signal(SIGPIPE, SIG_DFL);
    setpgid(0, 0);
    dup2(output_fd, STDOUT_FILENO);
    dup2(output_fd, STDERR_FILENO);
    close(SOCKET_FD);
    execv("/bin/sh", argv);
    _exit(127);
}

/* Keeps the end of what can be read now. Returns false once nothing more will come. */
static bool read_tail(mr_process_end *end, int fd)
{
    char piece[16384];
    const ssize_t got = read(fd, piece, sizeof piece);
    const size_t capacity = sizeof end->tail - 1;
    if (got <= 0)
        return false;
    const size_t added = (size_t)got < capacity ? (size_t)got : capacity;
    const size_t held = strlen(end->tail);
    const size_t kept = held < capacity - added ? held : capacity - added;
    memmove(end->tail, end->tail + held - kept, kept);
    for (size_t i = 0; i < added; i++) {
        const char c = piece[(size_t)got - added + i];
        end->tail[kept + i] = c ? c : ' ';
    }
    end->tail[kept + added] = '\0';
    return true;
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
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

static void wait_for_command(mr_process_end *end, pid_t command, int output_fd, int signal_fd,
                             double timeout_seconds)
{
    const double deadline = mr_now() + timeout_seconds;
    struct pollfd fds[] = {{SOCKET_FD, POLLIN, 0}, {output_fd, POLLIN, 0}, {signal_fd, POLLIN, 0}};
    while (!fds[0].revents && !end->timed_out) {
        siginfo_t ended = {0};
        if (waitid(P_PID, (id_t)command, &ended, WEXITED | WNOHANG | WNOWAIT) != 0 || ended.si_pid)
            return;
        end->timed_out = timeout_seconds > 0 && mr_now() > deadline;
        poll(fds, MR_COUNT(fds), TICK_MS);
        if (fds[1].revents && !read_tail(end, output_fd))
            fds[1].fd = -1;
        struct signalfd_siginfo taken;
        if (fds[2].revents && read(signal_fd, &taken, sizeof taken) < 0)
            fds[2].fd = -1;
    }
}

/* Drops the descriptors of the program, among them the sockets of other supervisors. */
static void keep_only_socket(int socket_fd)
{
    dup2(socket_fd, SOCKET_FD);
    closefrom(SOCKET_FD + 1);
    const int null_fd = open("/dev/null", O_RDWR);
    for (int fd = 0; fd < SOCKET_FD; fd++)
        dup2(null_fd, fd);
    if (null_fd > SOCKET_FD)
        close(null_fd);
}

static void supervise(char *const *argv, int socket_fd, double timeout_seconds)
{
    sigset_t signals;
    sigfillset(&signals);
    sigprocmask(SIG_SETMASK, &signals, NULL);
    signal(SIGCHLD, SIG_DFL);
    setpgid(0, 0);
    keep_only_socket(socket_fd);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    const int signal_fd = signalfd(-1, &signals, SFD_CLOEXEC);

    int output[2];
    const pid_t command = pipe2(output, O_CLOEXEC) == 0 ? fork() : -1;
    if (command < 0)
        _exit(1);
    if (command == 0)
        become_command(argv, output[1]);
    close(output[1]);

    mr_process_end end = {0};
    wait_for_command(&end, command, output[0], signal_fd, timeout_seconds);
    end.exit_code = end_descendants(command);
    fcntl(output[0], F_SETFL, O_NONBLOCK);
    while (read_tail(&end, output[0]))
        ;
    _exit(send(SOCKET_FD, &end, sizeof end, MSG_NOSIGNAL) < 0);
}

static mr_status await_report(mr_process_end *out, int socket_fd, mr_error *err)
{
    struct pollfd fd = {socket_fd, POLLIN, 0};
    do
        MR_TRY(mr_deadline_check(NULL, "the runner", err));
    while (poll(&fd, 1, TICK_MS) <= 0);
    if (recv(socket_fd, out, sizeof *out, 0) != (ssize_t)sizeof *out)
        return mr_fail(err, MR_IO, "cannot start a process for the runner");
    return MR_OK;
}

mr_status mr_process_run(mr_process_end *out, const char *script, const char *const *arguments,
                         double timeout_seconds, mr_error *err)
{
    const char *argv[MAX_ARGUMENTS + 5] = {"sh", "-c", script, "sh"};
    for (size_t i = 0; i < MAX_ARGUMENTS && arguments[i]; i++)
        argv[4 + i] = arguments[i];

    int sockets[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets) != 0)
        return mr_fail_errno(err, "cannot start the runner");
    const pid_t supervisor = fork();
    if (supervisor == 0) {
        close(sockets[0]);
        supervise((char *const *)argv, sockets[1], timeout_seconds);
    }
    mr_status status = supervisor < 0 ? mr_fail_errno(err, "cannot start the runner") : MR_OK;
    close(sockets[1]);
    if (status == MR_OK)
        status = await_report(out, sockets[0], err);
    close(sockets[0]);
    while (supervisor > 0 && waitpid(supervisor, NULL, 0) < 0 && errno == EINTR)
        ;
    return status;
}
