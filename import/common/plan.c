#include "import/common/plan.h"

bool mr_plan_add(mr_plan *plan, mr_plan_entry entry)
{
    entry.tensor = mr_arena_string(&plan->arena, entry.tensor);
    if (!entry.tensor ||
        !mr_arena_grow(&plan->arena, (void *)&plan->entries, plan->count, sizeof(mr_plan_entry)))
        return false;
    plan->entries[plan->count++] = entry;
    return true;
}

void mr_plan_free(mr_plan *plan)
{
    mr_arena_free(&plan->arena);
    *plan = (mr_plan){0};
}
