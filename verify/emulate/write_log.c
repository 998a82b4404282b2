#include "verify/emulate/write_log.h"

#include <stdlib.h>

const char *mr_fault_name(mr_fault fault)
{
    static const char *const names[MR_FAULT_COUNT] = {
        "constant-overwritten",
        "does-not-fit",
        "input-overwritten",
        "operand-overlap",
        "output-overwritten",
        "placement-conflict",
        "race",
        "self-overlap",
        "stale-read",
    };
    return names[fault];
}

mr_ledger *mr_ledger_new(void)
{
    mr_ledger *ledger = calloc(1, sizeof *ledger);
    if (ledger)
        ledger->users = 1;
    return ledger;
}

void mr_ledger_release(mr_ledger *ledger)
{
    if (!ledger || --ledger->users > 0)
        return;
    while (ledger->writes) {
        mr_write *write = ledger->writes;
        ledger->writes = write->next;
        free(write->cells);
        free(write);
    }
    free(ledger);
}

mr_status mr_ledger_write(const mr_write **out, mr_ledger *ledger, const mr_node *writer, bool took,
                          const mr_footprint *footprint, int64_t cell_count, mr_error *err)
{
    const bool whole =
        mr_footprint_is_dense(footprint) && mr_shape_count(&footprint->shape) == cell_count;
    mr_write *write = malloc(sizeof *write);
    uint8_t *cells = whole ? NULL : calloc((size_t)cell_count, 1);
    if (!write || (!whole && !cells)) {
        free(write);
        free(cells);
        return mr_no_memory(err);
    }
    *write = (mr_write){writer, took, true, cells, ledger->writes, ledger->unread};
    for (mr_tour c = mr_tour_start(footprint); cells && c.index < c.count; mr_tour_step(&c)) {
        if (cells[c.address])
            write->distinct = false;
        cells[c.address] = 1;
    }
    *out = ledger->writes = ledger->unread = write;
    return MR_OK;
}

bool mr_write_touches(const mr_write *write, const mr_footprint *footprint)
{
    for (mr_tour c = mr_tour_start(footprint); c.index < c.count; mr_tour_step(&c))
        if (!write->cells || write->cells[c.address])
            return true;
    return false;
}

bool mr_ledger_taken(const mr_ledger *ledger, const mr_footprint *footprint)
{
    for (const mr_write *write = ledger->writes; write; write = write->next)
        if (write->took && mr_write_touches(write, footprint))
            return true;
    return false;
}

void mr_ledger_read(mr_faults *faults, mr_ledger *ledger, const mr_footprint *footprint, bool data)
{
    for (mr_write **link = &ledger->unread; *link;) {
        mr_write *write = *link;
        if ((data || write->took) && mr_write_touches(write, footprint)) {
            faults[write->writer->position] |= mr_fault_bit(MR_FAULT_STALE_READ);
            *link = write->next_unread;
        } else {
            link = &write->next_unread;
        }
    }
}

static bool is_within(const mr_node *node, const mr_block *block)
{
    while (node && node->block != block)
        node = node->block->owner;
    return node != NULL;
}

/* To a writer outside a body, what the body hands back is just one more read. */
void mr_ledger_hand_back(mr_faults *faults, const mr_ledger *ledger, const mr_footprint *footprint,
                         const mr_block *block)
{
    for (const mr_write *write = ledger->writes; write; write = write->next)
        if (mr_write_touches(write, footprint))
            faults[write->writer->position] |=
                mr_fault_bit(is_within(write->writer, block) ? MR_FAULT_OUTPUT_OVERWRITTEN
                                                             : MR_FAULT_STALE_READ);
}
