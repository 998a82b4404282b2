/* Results that nothing reads. The exporter removes those, so one is a sign that its only readers
 * are views which no longer have its offset. */
#include <string.h>

#include "import/pte/reader.h"

/* A custom kernel may be called for its effects alone. */
static bool is_unread(const mr_pte_reader *r, const mr_plan_entry *entry)
{
    const mr_node *node = entry->of->producer;
    if (entry->placing != MR_PLACING_WRITTEN || entry->arena < 0 || entry->of->slot > 0 || !node ||
        strcmp(node->domain, MR_PTE_DOMAIN) == 0)
        return false;
    for (int i = 0; i < node->output_count; i++)
        if (r->facts[node->outputs[i]->id].read)
            return false;
    return true;
}

static bool are_alike(const mr_plan_entry *a, const mr_plan_entry *b)
{
    return a->size_bytes == b->size_bytes && a->of->declared->dtype == b->of->declared->dtype;
}

static bool could_show(const mr_plan_entry *view, const mr_plan_entry *base)
{
    if (view->placing != MR_PLACING_VIEW && view->placing != MR_PLACING_UNWRITTEN)
        return false;
    const mr_block *block = view->of->block;
    while (block != base->of->block && block->owner)
        block = block->owner->block;
    return block == base->of->block && are_alike(view, base);
}

static void make_view(mr_pte_reader *r, mr_plan_entry *view, const mr_plan_entry *base)
{
    mr_tensor *tensor = r->graph->tensors[view->of->id];
    mr_node *unwritten = tensor->producer;
    mr_block *block = r->block;
    r->block = tensor->block;
    const mr_node *node = mr_pte_view_node(r, r->graph->tensors[base->of->id], tensor);
    if (node) {
        *unwritten = *node;
        r->block->node_count--;
        view->placing = MR_PLACING_VIEW;
    }
    r->block = block;
}

/* Views that show nothing are taken to show the result, if nothing else could be meant. Any other
 * view that could show it is in doubt. */
static void find_views(mr_pte_reader *r, const mr_plan_entry *first, mr_plan_entry *unread)
{
    mr_plan_entry *end = r->plan->entries + r->plan->count;
    const mr_plan_entry *orphan = NULL;
    bool has_views = false;
    bool is_clear = mr_flat_spend(&r->program.flat, end - first);
    for (const mr_plan_entry *other = first; other < end; other++) {
        is_clear &= other == unread || !are_alike(other, unread) || !is_unread(r, other);
        if (other <= unread || !could_show(other, unread))
            continue;
        has_views = true;
        if (other->placing == MR_PLACING_UNWRITTEN) {
            is_clear &= !orphan || orphan->offset == other->offset;
            orphan = other;
        }
    }
    if (has_views && !(orphan && is_clear))
        r->unread = unread->of;
    for (mr_plan_entry *view = unread + 1; orphan && is_clear && view < end; view++)
        if (view->placing == MR_PLACING_UNWRITTEN && could_show(view, unread))
            make_view(r, view, unread);
}

void mr_pte_explain_unread(mr_pte_reader *r, size_t first_entry)
{
    for (size_t i = first_entry; i < r->plan->count && mr_pte_ok(r); i++)
        if (is_unread(r, &r->plan->entries[i]))
            find_views(r, &r->plan->entries[first_entry], &r->plan->entries[i]);
}
