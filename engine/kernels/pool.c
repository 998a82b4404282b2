/* A pool for jobs of microseconds. Workers spin between jobs and sleep only after a long wait.
 *
 * Each thread has a partition: the same part of every job, so that it mostly reads what its own
 * cache holds from the layer before. A thread that has finished its own steals chunks from the
 * others. Hence a job never waits for a worker that is asleep, has no processor or could not be
 * started. */
#include "engine/kernels/pool.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/budget.h"
#include "base/checked.h"
#include "base/locale.h"
#include "engine/kernels/host.h"

enum {
    MAX_THREADS = 1024,
    CACHE_LINE = 64,
    /* Handing work over takes about a microsecond, in which one thread does this much. */
    MIN_SHARED_COST = 30000,
    /* Sets the smallest chunk, which bounds how long one thread waits for another. */
    CHUNKS_PER_PARTITION = 16,
    /* A waiting thread first only spins, for the tens of microseconds by which threads usually
     * finish apart. Then it offers its processor now and then, in case the thread that it waits for
     * has none. A worker sleeps after about half a millisecond, which outlasts unshared steps. */
    PLAIN_SPINS = 2048,
    SPINS_PER_YIELD = 64,
    SPINS_BEFORE_SLEEP = 16384
};

typedef struct partition {
    alignas(CACHE_LINE) _Atomic int64_t next;
    int64_t end;
    mr_pool *pool;
    pthread_t thread;
} partition;

typedef struct job {
    mr_task *task;
    void *context;
    int64_t item_cost;
    mr_budget *budget;
} job;

struct mr_pool {
    int threads;
    int started; /* counts the caller */
    int forks;   /* when they were started */
    pthread_mutex_t mutex;
    pthread_cond_t wake;
    job job;
    int64_t least_chunk;
    _Atomic uint64_t phase; /* odd while workers may join the job */
    atomic_int joined;
    atomic_int sleepers;
    atomic_bool stopping;
    partition partitions[];
};

/* The worker that this thread is while it does a task, or -1. */
static _Thread_local int current_worker = -1;

/* How many forks lie between this process and the first that started workers. */
static int forks;

static void relax(int64_t spin)
{
    if (spin >= PLAIN_SPINS && spin % SPINS_PER_YIELD == 0)
        sched_yield();
#if defined(__x86_64__)
    __builtin_ia32_pause();
#endif
}

/* Does items in slices that are short enough for a time-out to be noticed between them. */
static void do_items(const job *given, int64_t begin, int64_t end, int worker)
{
    const int64_t cost = mr_max(given->item_cost, 1);
    const int64_t slice = mr_max(MR_POLL_COST / cost, 1);
    while (begin < end) {
        const int64_t count = mr_min(slice, end - begin);
        if (mr_should_stop(count * cost))
            return;
        given->task(given->context, begin, begin + count, worker);
        begin += count;
    }
}

/* Takes half of what is left at a time: few, long chunks, and yet a short tail. */
static void drain(mr_pool *pool, partition *from, int worker)
{
    int64_t begin = atomic_load(&from->next);
    while (begin < from->end) {
        const int64_t chunk = mr_max((from->end - begin) / 2, pool->least_chunk);
        const int64_t end = mr_min(begin + chunk, from->end);
        if (atomic_compare_exchange_weak(&from->next, &begin, end)) {
            do_items(&pool->job, begin, end, worker);
            begin = atomic_load(&from->next);
        }
    }
}

static void work(mr_pool *pool, int worker)
{
    current_worker = worker;
    mr_budget_use(pool->job.budget);
    for (int i = 0; i < pool->threads; i++)
        drain(pool, &pool->partitions[(worker + i) % pool->threads], worker);
    current_worker = -1;
}

static uint64_t await_change(mr_pool *pool, uint64_t seen)
{
    for (int spin = 0; spin < SPINS_BEFORE_SLEEP && atomic_load(&pool->phase) == seen; spin++)
        relax(spin);
    if (atomic_load(&pool->phase) == seen) {
        pthread_mutex_lock(&pool->mutex);
        atomic_fetch_add(&pool->sleepers, 1);
        while (atomic_load(&pool->phase) == seen)
            pthread_cond_wait(&pool->wake, &pool->mutex);
        atomic_fetch_sub(&pool->sleepers, 1);
        pthread_mutex_unlock(&pool->mutex);
    }
    return atomic_load(&pool->phase);
}

static void *worker_main(void *argument)
{
    const partition *own = argument;
    mr_pool *pool = own->pool;
    (void)mr_standard_float_mode();
    mr_locale_enter();
    for (uint64_t seen = 0; !atomic_load(&pool->stopping);) {
        seen = await_change(pool, seen);
        if (seen % 2 == 0)
            continue;
        /* The caller closes the job and then waits for those who joined, so one of the two sees
         * the other's write. */
        atomic_fetch_add(&pool->joined, 1);
        if (atomic_load(&pool->phase) == seen)
            work(pool, (int)(own - pool->partitions));
        atomic_fetch_sub(&pool->joined, 1);
    }
    return NULL;
}

static void announce(mr_pool *pool, uint64_t phases)
{
    atomic_fetch_add(&pool->phase, phases);
    if (atomic_load(&pool->sleepers) > 0) {
        pthread_mutex_lock(&pool->mutex);
        pthread_cond_broadcast(&pool->wake);
        pthread_mutex_unlock(&pool->mutex);
    }
}

static void count_fork(void)
{
    forks++;
}

static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, count_fork);
}

static void reset(mr_pool *pool, int threads)
{
    *pool = (mr_pool){
        .threads = threads, .mutex = PTHREAD_MUTEX_INITIALIZER, .wake = PTHREAD_COND_INITIALIZER};
}

/* The child of a fork has no workers, though the mutex and the condition may still count them. */
static void forget_lost_workers(mr_pool *pool)
{
    if (pool->started && pool->forks != forks)
        reset(pool, pool->threads);
}

/* Workers start with the first job that is worth sharing, and leave signals to the caller. */
static void start_workers(mr_pool *pool)
{
    static pthread_once_t watching = PTHREAD_ONCE_INIT;
    pthread_once(&watching, watch_forks);
    pool->forks = forks;
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    for (pool->started = 1; pool->started < pool->threads; pool->started++) {
        partition *own = &pool->partitions[pool->started];
        if (pthread_create(&own->thread, NULL, worker_main, own) != 0)
            break;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

mr_status mr_pool_new(mr_pool **out, int threads, mr_error *err)
{
    if (threads < 0 || threads > MAX_THREADS)
        return mr_fail(err, MR_INVALID, "the number of threads must be from 1 to %d", MAX_THREADS);
    if (threads == 0)
        threads = (int)mr_min(mr_host_threads(), MAX_THREADS);
    mr_pool *pool = aligned_alloc(CACHE_LINE, sizeof *pool + (size_t)threads * sizeof(partition));
    if (!pool)
        return mr_no_memory(err);
    reset(pool, threads);
    for (int i = 0; i < threads; i++)
        pool->partitions[i] = (partition){.pool = pool};
    *out = pool;
    return MR_OK;
}

void mr_pool_free(mr_pool *pool)
{
    if (!pool)
        return;
    forget_lost_workers(pool);
    atomic_store(&pool->stopping, true);
    announce(pool, 2);
    for (int i = 1; i < pool->started; i++)
        pthread_join(pool->partitions[i].thread, NULL);
    pthread_cond_destroy(&pool->wake);
    pthread_mutex_destroy(&pool->mutex);
    free(pool);
}

int mr_pool_threads(const mr_pool *pool)
{
    return pool ? pool->threads : 1;
}

static void share(mr_pool *pool, int64_t count, const job *given)
{
    forget_lost_workers(pool);
    if (!pool->started)
        start_workers(pool);
    pool->job = *given;
    pool->least_chunk = mr_ceil_div(count, (int64_t)pool->threads * CHUNKS_PER_PARTITION);
    int64_t begin = 0;
    for (int i = 0; i < pool->threads; i++) {
        atomic_store_explicit(&pool->partitions[i].next, begin, memory_order_relaxed);
        begin += count / pool->threads + (i < count % pool->threads);
        pool->partitions[i].end = begin;
    }
    announce(pool, 1);
    work(pool, 0);
    atomic_fetch_add(&pool->phase, 1);
    for (int64_t spin = 0; atomic_load(&pool->joined) > 0; spin++)
        relax(spin);
}

void mr_pool_for(mr_pool *pool, int64_t count, int64_t item_cost, mr_task *task, void *context)
{
    if (count <= 0)
        return;
    const job given = {task, context, item_cost, mr_budget_current()};
    int64_t cost = 0;
    if (mr_pool_threads(pool) == 1) {
        do_items(&given, 0, count, 0);
    } else if (current_worker >= 0) {
        do_items(&given, 0, count, current_worker);
    } else if (count == 1 || (mr_mul(&cost, count, item_cost) && cost < MIN_SHARED_COST)) {
        current_worker = 0;
        do_items(&given, 0, count, 0);
        current_worker = -1;
    } else {
        share(pool, count, &given);
    }
}
