#include "base/budget.h"

#include "base/checked.h"
#include "base/text.h"

static _Thread_local struct {
    mr_budget *budget;
    int64_t cost; /* since this thread last looked at the clock */
} current;

void mr_budget_use(mr_budget *budget)
{
    current.budget = budget;
}

mr_budget *mr_budget_current(void)
{
    return current.budget;
}

bool mr_should_stop(int64_t cost)
{
    mr_budget *budget = current.budget;
    if (!budget)
        return false;
    current.cost += mr_min(cost, MR_POLL_COST);
    if (current.cost >= MR_POLL_COST) {
        current.cost = 0;
        mr_error unused;
        if (mr_deadline_check(&budget->deadline, "", &unused) != MR_OK)
            budget->stopped = true;
    }
    return atomic_load_explicit(&budget->stopped, memory_order_relaxed);
}

mr_status mr_budget_check(mr_error *err)
{
    if (!current.budget || !current.budget->stopped)
        return MR_OK;
    MR_TRY(mr_deadline_check(&current.budget->deadline, "the run", err));
    return mr_fail(err, MR_INTERRUPTED, "the run was interrupted"); /* and that since withdrawn */
}

int64_t mr_budget_left_bytes(void)
{
    const mr_budget *budget = current.budget;
    return budget ? mr_max(budget->limit_bytes - mr_max(budget->used_bytes, 0), 0) : INT64_MAX;
}

bool mr_budget_take(int64_t size_bytes)
{
    const int64_t left_bytes = mr_budget_left_bytes();
    if (size_bytes > left_bytes) {
        current.budget->refused_bytes = size_bytes;
        current.budget->left_bytes = left_bytes;
        return false;
    }
    mr_budget_add(size_bytes);
    return true;
}

void mr_budget_add(int64_t size_bytes)
{
    if (current.budget)
        current.budget->used_bytes += size_bytes;
}

mr_status mr_fail_memory_limit(mr_error *err, const char *what, int64_t size_bytes,
                               int64_t limit_bytes, int64_t left_bytes)
{
    mr_text text = {0};
    if (size_bytes < 0)
        mr_text_add(&text, "more bytes than can be counted");
    else
        mr_text_add_size(&text, size_bytes);
    mr_text_add(&text, ", but the memory limit of ");
    mr_text_add_size(&text, limit_bytes);
    mr_text_add(&text, " leaves ");
    mr_text_add_size(&text, left_bytes);
    mr_error_set(err, "%s would take %s", what, mr_text_string(&text));
    mr_text_free(&text);
    return MR_LIMIT;
}

static mr_status outcome(const mr_budget *budget, mr_status status, mr_error *err)
{
    if (status == MR_LIMIT || status == MR_INTERRUPTED)
        return status;
    /* Any other failure may come of results that a stopped loop left undefined. */
    MR_TRY(mr_budget_check(err));
    if (status == MR_OK)
        return mr_deadline_check(&budget->deadline, "the run", err);
    if (status != MR_NO_MEMORY || budget->refused_bytes == 0)
        return status;
    const mr_error where = *err;
    (void)mr_fail_memory_limit(err, "it", budget->refused_bytes, budget->limit_bytes,
                               budget->left_bytes);
    return mr_fail_in(err, MR_LIMIT, "%s", where.message);
}

mr_status mr_budget_end(mr_status status, mr_error *err)
{
    status = outcome(current.budget, status, err);
    current.budget = NULL;
    return status;
}
