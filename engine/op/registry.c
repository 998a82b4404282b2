/* Finding operators. The build lists the families, and the first look-up indexes them by name. */
#include <assert.h>
#include <pthread.h>
#include <string.h>

#include "engine/op/op.h"

#define FAMILY(name) extern const mr_op mr_ops_##name[];
#include "gen/op_families.inc"
#undef FAMILY

static const mr_op *const families[] = {
#define FAMILY(name) mr_ops_##name,
#include "gen/op_families.inc"
#undef FAMILY
    NULL};

enum {
    SLOT_COUNT = 4096
};

static const mr_op *listed[SLOT_COUNT / 2];
static size_t listed_count;
static const mr_op *slots[SLOT_COUNT]; /* open addressing; an operator's versions share a run */
static pthread_once_t indexed = PTHREAD_ONCE_INIT;

static size_t first_slot(const char *name)
{
    size_t hash = 0;
    for (; *name; name++)
        hash = hash * 31 + (unsigned char)*name;
    return hash % SLOT_COUNT;
}

static void index_families(void)
{
    for (const mr_op *const *family = families; *family; family++) {
        for (const mr_op *op = *family; op->name; op++) {
            assert(listed_count < MR_COUNT(listed));
            listed[listed_count++] = op;
            size_t slot = first_slot(op->name);
            while (slots[slot])
                slot = (slot + 1) % SLOT_COUNT;
            slots[slot] = op;
        }
    }
}

static const mr_op *newest_until(const char *domain, const char *name, int opset)
{
    pthread_once(&indexed, index_families);
    const mr_op *best = NULL;
    for (size_t slot = first_slot(name); slots[slot]; slot = (slot + 1) % SLOT_COUNT) {
        const mr_op *op = slots[slot];
        if (op->since <= opset && (!best || op->since > best->since) &&
            strcmp(op->name, name) == 0 && strcmp(op->domain ? op->domain : "", domain) == 0)
            best = op;
    }
    return best;
}

const mr_op *mr_op_find(const mr_node *node)
{
    if (node->descriptor)
        return node->descriptor;
    if (strcmp(node->domain, MR_DOMAIN) == 0)
        return mr_op_named(node->domain, node->op);
    return newest_until(node->domain, node->op, node->opset);
}

const mr_op *mr_op_named(const char *domain, const char *name)
{
    return newest_until(domain ? domain : "", name, INT32_MAX);
}

const mr_op *mr_op_at(size_t index)
{
    pthread_once(&indexed, index_families);
    return index < listed_count ? listed[index] : NULL;
}
