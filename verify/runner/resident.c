#include "verify/runner/resident.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/json.h"
#include "engine/op/variables.h"

#define MARKER "modelrepo: "

enum {
    GRACE_SECONDS = 1,
    /* Importing a runtime on a busy machine may take longer than a short time-out allows a run. */
    MIN_START_SECONDS = 60
};

typedef struct mr_resident {
    mr_process process;
    mr_text folder; /* of an adapter's source */
    char reply[512];
    char version[512];
    bool has_state; /* inside its model, so only the thread that last used it may do so again */
    pthread_t user;
    struct mr_resident *next;
} mr_resident;

static pthread_mutex_t idle_lock = PTHREAD_MUTEX_INITIALIZER;

static void stop(mr_resident *r, double grace_seconds)
{
    if (r->process.supervisor > 0)
        mr_process_stop(&r->process, grace_seconds);
    if (r->folder.size > 0)
        mr_folder_remove(r->folder.bytes);
    mr_text_free(&r->folder);
    free(r);
}

/* The text after the reply's first word, or NULL if that is another word. */
static const char *after(const mr_resident *r, const char *word)
{
    const size_t length = strlen(word);
    if (strncmp(r->reply, word, length) != 0 || (r->reply[length] && r->reply[length] != ' '))
        return NULL;
    return r->reply + length + strspn(r->reply + length, " ");
}

/* Fails unless a reply comes. The tail is then what was printed before the reply. */
static mr_status ask(mr_resident *r, const mr_runner *runner, const char *request, double seconds,
                     mr_error *err)
{
    char *line = NULL;
    r->process.end.tail[0] = r->reply[0] = '\0';
    MR_TRY(mr_process_await(&line, &r->process, request, MARKER, seconds, err));
    if (!line) {
        MR_TRY(mr_process_judge(&r->process.end, runner->command, seconds, err));
        return mr_fail(err, MR_INVALID, "the runner exited without a reply");
    }
    const char *reply = line + strlen(MARKER);
    snprintf(r->reply, sizeof r->reply, "%.*s", (int)strcspn(reply, "\r\n"), reply);
    *line = '\0';
    return MR_OK;
}

static mr_status launch(mr_resident *r, const mr_runner *runner, mr_error *err)
{
    if (!runner->adapter)
        return mr_process_start(&r->process, runner->command, (const char *const[]){NULL}, err);
    MR_TRY(mr_folder_make_temporary(&r->folder, err));
    MR_TRY(mr_adapter_write(r->folder.bytes, runner->adapter, err));
    return mr_process_start(
        &r->process, "ORT_DISABLE_TELEMETRY=1 exec \"$1\" -B \"$2/adapter.py\" \"$3\"",
        (const char *const[]){mr_adapter_python(), r->folder.bytes, runner->adapter->name, NULL},
        err);
}

/* The last line of Python's traceback names the module that is missing or broken. */
static mr_status explain_adapter(mr_process_end *end, const mr_adapter *adapter, mr_error *err)
{
    size_t length = strlen(end->tail);
    while (length > 0 && end->tail[length - 1] == '\n')
        end->tail[--length] = '\0';
    const char *last = strrchr(end->tail, '\n');
    mr_text install = {0};
    mr_adapter_add_install(&install, adapter);
    mr_error_set(
        err,
        "cannot start %s: %.600s\nSet MODELREPO_PYTHON to a Python that has it, or install "
        "it with: %s",
        adapter->name,
        last     ? last + 1
        : length ? end->tail
                 : err->message,
        mr_text_string(&install));
    mr_text_free(&install);
    return MR_NOT_FOUND;
}

static mr_status await_ready(mr_resident *r, const mr_runner *runner, mr_error *err)
{
    const double allowed = runner->timeout_seconds;
    const bool extend = runner->adapter && allowed > 0 && allowed < MIN_START_SECONDS;
    mr_status status = ask(r, runner, "", extend ? MIN_START_SECONDS : allowed, err);
    if (status == MR_OK && after(r, "ready")) {
        snprintf(r->version, sizeof r->version, "%s", after(r, "ready"));
        return MR_OK;
    }
    if (status == MR_INTERRUPTED)
        return status;
    if (runner->adapter)
        return explain_adapter(&r->process.end, runner->adapter, err);
    if (status == MR_OK)
        mr_error_set(err, "its first reply was '%s'", r->reply);
    mr_error_prefix(err, "the resident runner did not print '" MARKER "ready'");
    mr_process_quote(&r->process.end, err);
    return MR_NOT_FOUND;
}

/* A thread's own process comes first, as its next step needs that one. */
static mr_resident **find_idle(mr_residents *residents)
{
    mr_resident **found = NULL;
    for (mr_resident **link = &residents->idle; *link; link = &(*link)->next) {
        if (pthread_equal((*link)->user, pthread_self()))
            return link;
        found = found || (*link)->has_state ? found : link;
    }
    return found;
}

/* Takes an idle process, or starts one. */
static mr_status take(mr_resident **out, const mr_runner *runner, mr_error *err)
{
    pthread_mutex_lock(&idle_lock);
    mr_resident **link = find_idle(runner->residents);
    *out = link ? *link : NULL;
    if (link)
        *link = (*out)->next;
    pthread_mutex_unlock(&idle_lock);
    if (*out)
        return MR_OK;
    mr_resident *r = calloc(1, sizeof *r);
    if (!r)
        return mr_no_memory(err);
    mr_status status = launch(r, runner, err);
    if (status == MR_OK)
        status = await_ready(r, runner, err);
    if (status == MR_OK)
        *out = r;
    else
        stop(r, 0);
    return status;
}

static void give_back(mr_resident *r, const mr_runner *runner)
{
    pthread_mutex_lock(&idle_lock);
    r->user = pthread_self();
    r->next = runner->residents->idle;
    runner->residents->idle = r;
    pthread_mutex_unlock(&idle_lock);
}

void mr_residents_stop(mr_residents *residents)
{
    for (mr_resident *r; (r = residents->idle);) {
        residents->idle = r->next;
        stop(r, GRACE_SECONDS);
    }
}

mr_status mr_resident_version(mr_text *out, const mr_runner *runner, mr_error *err)
{
    mr_resident *r = NULL;
    MR_TRY(take(&r, runner, err));
    mr_text_add(out, r->version);
    give_back(r, runner);
    return mr_text_status(out, err);
}

static json_t *describe_tensors(mr_tensor *const *tensors, int count)
{
    json_t *list = json_array();
    for (int k = 0; list && k < count; k++) {
        const char *dtype = mr_dtype_name(tensors[k]->value.dtype);
        if (json_array_append_new(
                list, json_pack("{ssss}", "name", tensors[k]->name, "dtype", dtype)) != 0) {
            json_decref(list);
            return NULL;
        }
    }
    return list;
}

static json_t *describe_options(mr_strings options)
{
    json_t *object = json_object();
    for (size_t i = 0; object && i < options.count; i++) {
        const char *option = options.items[i];
        const size_t length = strcspn(option, "=");
        if (json_object_setn_new(object, option, length,
                                 mr_json_string(option + length + (option[length] != '\0'))) != 0) {
            json_decref(object);
            return NULL;
        }
    }
    return object;
}

static mr_status write_request(mr_text *line, const mr_runner *runner, const char *const *paths,
                               const mr_graph *graph, mr_error *err)
{
    for (; *paths; paths++) {
        if (strpbrk(*paths, "\t\n"))
            return mr_fail(err, MR_UNSUPPORTED,
                           "a resident runner cannot be given a path with a tab or a newline in "
                           "it; change TMPDIR");
        mr_text_format(line, "%s\t", *paths);
    }
    const mr_block *block = graph->main;
    json_t *details =
        json_pack("{sosososIss?}", "inputs", describe_tensors(block->inputs, block->input_count),
                  "outputs", describe_tensors(block->outputs, block->output_count), "options",
                  describe_options(runner->options), "step", (json_int_t)runner->step, "signature",
                  runner->signature);
    char *text = details ? json_dumps(details, JSON_COMPACT | JSON_ENSURE_ASCII) : NULL;
    json_decref(details);
    if (!text)
        return mr_no_memory(err);
    mr_text_format(line, "%s\n", text);
    free(text);
    return mr_text_status(line, err);
}

/* A process that has replied in good order is kept, even after an error. */
static mr_status serve(mr_process_end *end, const mr_runner *runner, const char *request,
                       bool has_state, mr_error *err)
{
    mr_resident *r = NULL;
    MR_TRY(take(&r, runner, err));
    r->has_state = has_state;
    mr_status status = ask(r, runner, request, runner->timeout_seconds, err);
    const bool in_order = after(r, "ok") || after(r, "error");
    *end = r->process.end;
    if (after(r, "error"))
        status = mr_fail(err, MR_INVALID, "the runner failed: %s", after(r, "error"));
    else if (after(r, "fatal"))
        status = mr_fail(err, MR_UNSUPPORTED, "%s: %s", runner->command, after(r, "fatal"));
    else if (status == MR_OK && !in_order)
        status =
            mr_fail(err, MR_INVALID, "the runner replied '%s', not ok, error or fatal", r->reply);
    if (in_order)
        give_back(r, runner);
    else
        stop(r, 0);
    return status;
}

mr_status mr_resident_run(mr_process_end *end, const mr_runner *runner, const char *const *paths,
                          const mr_graph *graph, mr_error *err)
{
    mr_text request = {0};
    mr_status status = write_request(&request, runner, paths, graph, err);
    if (status == MR_OK)
        status = serve(end, runner, request.bytes, mr_graph_has_state(graph), err);
    mr_text_free(&request);
    return status;
}
