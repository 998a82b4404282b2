/* The program: parse the line, run one command, and turn its outcome into an exit status. */
#include <locale.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/deadline.h"
#include "cli/frame.h"

enum {
    EXIT_CLEAN = 0,
    EXIT_FINDINGS = 1,
    EXIT_TROUBLE = 2,
    GRACE_SECONDS = 2
};

static volatile sig_atomic_t stop_signal;

/* Ends the process as the signal would have, so that a calling shell stops too. */
static void die_of_signal(int unused)
{
    (void)unused;
    signal(stop_signal, SIG_DFL);
    raise(stop_signal);
}

/* The command gets a moment to undo its change and remove its temporary files. */
static void ask_to_stop(int number)
{
    if (stop_signal)
        die_of_signal(0);
    stop_signal = number;
    mr_interrupt_set(true); /* NOLINT(bugprone-signal-handler): one lock-free store */
    signal(SIGALRM, die_of_signal);
    alarm(GRACE_SECONDS);
}

static void catch_signals(void)
{
    const int stops[] = {SIGINT, SIGTERM, SIGHUP};
    for (size_t i = 0; i < MR_COUNT(stops); i++)
        if (signal(stops[i], ask_to_stop) == SIG_IGN && stops[i] == SIGHUP)
            signal(SIGHUP, SIG_IGN); /* under nohup */
    signal(SIGXFSZ, SIG_IGN);        /* a file that is too large is an error like any other */
}

static mr_status run(cli *c, mr_error *err)
{
    const char *store = cli_has(c, "db") ? cli_value(c, "db") : getenv("MODELREPO_DB");
    c->workspace.store_path = store && *store ? store : "models.db";
    c->workspace.observer = c->options.observer = &c->observer;
    if (cli_has(c, "json") && !(c->json = json_object()))
        return mr_no_memory(err);
    const mr_status status = c->command->run(c, err);
    return status == MR_OK && c->out_of_memory ? mr_no_memory(err) : status;
}

/* A failure's object has "error", beside whatever the command had done by then. */
static mr_status print_json(cli *c, mr_status status, mr_error *err)
{
    if (status != MR_OK)
        cli_json_set(c, "error", mr_json_string(err->message));
    const bool dumped = json_dumpf(c->json, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII) == 0;
    putchar('\n');
    json_decref(c->json);
    return status == MR_OK && !dumped && !ferror(stdout) ? mr_no_memory(err) : status;
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "--version") == 0) {
        puts("modelrepo " MR_VERSION);
        return EXIT_CLEAN;
    }
    setlocale(LC_CTYPE, ""); /* for the widths of characters; numbers keep their point */
    catch_signals();
    cli_backlog_begin();

    cli c = {.observer = cli_observer()};
    mr_error err = {{0}};
    mr_status status = cli_parse(&c, argc, argv, &err);
    if (status == MR_OK && cli_has(&c, "help")) {
        cli_help(stdout, c.command);
    } else if (status == MR_OK && !c.command) {
        cli_help(stderr, NULL);
        status = mr_fail(&err, MR_INVALID, "no command was given");
    } else if (status == MR_OK) {
        status = run(&c, &err);
    }
    mr_options_clear(&c.options);
    mr_store_close(c.workspace.store);
    cli_progress_clear();
    if (c.json)
        status = print_json(&c, status, &err);
    if ((!cli_backlog_end() || fflush(stdout) != 0 || ferror(stdout)) && status == MR_OK)
        status = mr_fail(&err, MR_IO, "cannot write to standard output");
    if (status != MR_OK)
        cli_complain(err.message);
    mr_arena_free(&c.arena);

    if (stop_signal)
        die_of_signal(0);
    if (status == MR_OK)
        return c.findings ? EXIT_FINDINGS : EXIT_CLEAN;
    return status == MR_UNVERIFIED ? EXIT_FINDINGS : EXIT_TROUBLE;
}
