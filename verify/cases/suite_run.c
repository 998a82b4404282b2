/* Verifying a suite. Workers take the cases in order, each with a connection to the store, a
 * model and a producer of its own. The caller's thread reports them in that same order, so the
 * output does not depend on the number of workers. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/deadline.h"
#include "repo/db.h"
#include "verify/cases/suite.h"
#include "verify/rewrite/entry.h"

typedef struct work_queue {
    mr_suite *suite;
    const mr_suite_options *options;
    const char *store_path;
    pthread_mutex_t lock; /* for `taken`, and each case's `done` */
    pthread_cond_t finished;
    size_t taken;
} work_queue;

typedef struct worker {
    work_queue *queue;
    pthread_t thread;
    bool is_caller;
    mr_store *store;
    mr_observer observer;
    mr_suite_case *current;
    /* Kept from one case to the next of the same version, as is a failure to open them. */
    const mr_version *version;
    const char *signature;
    mr_loaded_model *loaded;
    mr_producer *producer;
    mr_status open_status;
    mr_error open_error;
} worker;

/* A notice for which there is no memory is dropped. */
static void hold_notice(void *context, const char *message)
{
    mr_suite_case *item = ((worker *)context)->current;
    const char *copy = mr_arena_string(&item->arena, message);
    if (copy &&
        mr_arena_grow(&item->arena, (void *)&item->notices, item->notice_count, sizeof copy))
        item->notices[item->notice_count++] = copy;
}

/* Only a worker on the caller's thread may show the progress within a case. */
static void pass_progress(void *context, const char *task, int64_t done, int64_t total)
{
    const worker *w = context;
    if (w->is_caller)
        mr_progress(w->queue->options->compare.observer, task, done, total);
}

static void close_version(worker *w)
{
    mr_producer_close(w->producer);
    mr_loaded_close(w->loaded);
    w->producer = NULL;
    w->loaded = NULL;
}

static mr_status open_version(worker *w, mr_error *err)
{
    const mr_suite_options *options = w->queue->options;
    const mr_load_options loaded = {.target = options->target, .observer = &w->observer};
    close_version(w);
    if (!w->store)
        MR_TRY(mr_store_connect(&w->store, w->queue->store_path, false, NULL, err));
    MR_TRY(mr_loaded_open(&w->loaded, w->store, w->version, &loaded, err));
    MR_TRY(mr_loaded_choose_entry(w->loaded, w->current->recording.signature, err));
    return options->open_producer(&w->producer, options->producer_context, w->loaded, &w->observer,
                                  err);
}

mr_status mr_suite_note_override(mr_suite_case *item, const mr_tolerance *given, mr_error *err)
{
    mr_text words = {0};
    mr_tolerance_describe(&words, given);
    if (words.size > 0 && !(item->override = mr_arena_string(&item->arena, words.bytes)))
        words.failed = true;
    const mr_status status = mr_text_status(&words, err);
    mr_text_free(&words);
    return status;
}

static mr_status try_case(worker *w, mr_suite_case *item, mr_error *err)
{
    MR_TRY(mr_deadline_check(&(mr_deadline){0}, "verifying", err));
    const char *signature = item->recording.signature ? item->recording.signature : "";
    if (!w->version || w->version != item->version || strcmp(w->signature, signature) != 0) {
        w->signature = signature;
        w->version = item->version;
        w->open_status = open_version(w, &w->open_error);
    }
    if (w->open_status != MR_OK) {
        *err = w->open_error;
        return w->open_status;
    }
    item->runner = mr_arena_string(&item->arena, w->producer->name);
    if (!item->runner)
        return mr_no_memory(err);
    mr_case_options options = w->queue->options->compare;
    options.observer = &w->observer;
    MR_TRY(mr_suite_note_override(item, &options.tolerance, err));
    return mr_verify_case(&item->outcome, &item->arena, w->loaded, &item->recording, w->producer,
                          &options, err);
}

/* False if none is left. */
static bool do_next_case(worker *w)
{
    work_queue *queue = w->queue;
    pthread_mutex_lock(&queue->lock);
    mr_suite_case *item =
        queue->taken < queue->suite->count ? &queue->suite->cases[queue->taken++] : NULL;
    pthread_mutex_unlock(&queue->lock);
    if (!item)
        return false;

    mr_error err;
    const double start = mr_now();
    w->current = item;
    w->observer = (mr_observer){.notice = hold_notice, .progress = pass_progress, .context = w};
    item->status = try_case(w, item, &err);
    item->seconds = mr_now() - start;
    if (item->status != MR_OK) {
        const char *message = mr_arena_string(&item->arena, err.message);
        item->outcome = (mr_outcome){.max_error = -1, .error = message ? message : "out of memory"};
    }
    pthread_mutex_lock(&queue->lock);
    item->done = true;
    pthread_cond_signal(&queue->finished);
    pthread_mutex_unlock(&queue->lock);
    return true;
}

static void *work(void *context)
{
    worker *w = context;
    while (do_next_case(w))
        continue;
    close_version(w);
    mr_store_close(w->store);
    return NULL;
}

/* Without threads, `own` does each case as its turn comes. */
static mr_status report_in_order(work_queue *queue, worker *own, mr_error *err)
{
    const mr_observer *observer = queue->options->compare.observer;
    for (size_t i = 0; i < queue->suite->count; i++) {
        const mr_suite_case *item = &queue->suite->cases[i];
        if (own)
            do_next_case(own);
        pthread_mutex_lock(&queue->lock);
        while (!item->done)
            pthread_cond_wait(&queue->finished, &queue->lock);
        pthread_mutex_unlock(&queue->lock);
        if (item->status == MR_INTERRUPTED)
            return mr_fail(err, MR_INTERRUPTED, "%s", item->outcome.error);
        for (size_t k = 0; k < item->notice_count; k++)
            mr_notice(observer, "%s", item->notices[k]);
        if (queue->options->report)
            queue->options->report(queue->options->context, item);
        mr_progress(observer, "verifying", (int64_t)i + 1, (int64_t)queue->suite->count);
    }
    return MR_OK;
}

static mr_status add_results(mr_suite *suite, mr_store *store, mr_error *err)
{
    for (size_t i = 0; i < suite->count; i++) {
        mr_suite_case *item = &suite->cases[i];
        const mr_judgement *judgement = &item->outcome.judgement;
        const char *details = NULL;
        if (!item->outcome.passed && !(details = mr_outcome_details(&item->arena, &item->outcome)))
            return mr_no_memory(err);
        const mr_result result = {.runner = item->runner,
                                  .passed = item->outcome.passed,
                                  .max_error = item->outcome.max_error,
                                  .override = item->override,
                                  .verdict = mr_error_kind_name(judgement->verdict),
                                  .noise_ratio = judgement->verdict ? judgement->noise_ratio : -1,
                                  .wrong_sample =
                                      item->outcome.failed_at ? item->outcome.wrong_sample : -1,
                                  .culprit = judgement->culprit,
                                  .details = details,
                                  .doubtful = item->outcome.passed && judgement->doubtful};
        if (item->status == MR_OK)
            MR_TRY(mr_result_add(store, item->version, item->recording.id, &result, err));
    }
    return MR_OK;
}

mr_status mr_suite_run(mr_suite *suite, mr_store *store, const mr_suite_options *options,
                       mr_error *err)
{
    work_queue queue = {
        suite, options, mr_db_path(store), PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, 0};
    const size_t jobs = (size_t)options->jobs < suite->count ? (size_t)options->jobs : suite->count;
    worker *workers = calloc(jobs + 1, sizeof *workers);
    if (!workers)
        return mr_no_memory(err);
    /* Fewer threads than were asked for, or none, still do the job. */
    size_t started = 0;
    for (; jobs > 1 && started < jobs; started++) {
        workers[started].queue = &queue;
        if (pthread_create(&workers[started].thread, NULL, work, &workers[started]) != 0)
            break;
    }
    worker own = {.queue = &queue, .is_caller = true, .store = store};
    const mr_status status = report_in_order(&queue, started ? NULL : &own, err);
    close_version(&own);
    for (size_t i = 0; i < started; i++)
        pthread_join(workers[i].thread, NULL);
    free(workers);

    if (status != MR_OK || !mr_store_writable(store))
        return status;
    MR_TRY(mr_store_begin(store, err));
    return mr_store_end(store, add_results(suite, store, err), err);
}
