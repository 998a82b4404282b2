#include "verify/emulate/write_log.h"

#include <stdlib.h>
#include <string.h>

mr_write_log *mr_write_log_new(void)
{
    mr_write_log *log = calloc(1, sizeof *log);
    if (log)
        log->users = 1;
    return log;
}

void mr_write_log_release(mr_write_log *log)
{
    if (!log || --log->users > 0)
        return;
    while (log->writes) {
        mr_write *write = log->writes;
        log->writes = write->next;
        mr_free_bulk(write->cells);
        free(write);
    }
    free(log);
}

mr_status mr_write_log_add(const mr_write **out, mr_write_log *log, const mr_node *writer,
                           bool took, const mr_footprint *footprint, int64_t cell_count,
                           mr_error *err)
{
    const bool whole =
        mr_footprint_is_dense(footprint) && mr_shape_count(&footprint->shape) == cell_count;
    mr_write *write = malloc(sizeof *write);
    uint8_t *cells = whole ? NULL : mr_allocate_bulk((size_t)cell_count + 1);
    if (!write || (!whole && !cells)) {
        free(write);
        mr_free_bulk(cells);
        return mr_no_memory(err);
    }
    if (cells)
        memset(cells, 0, (size_t)cell_count);
    *write = (mr_write){writer, took, true, log->count++, cells, log->writes, log->unread};
    for (mr_address_iter c = mr_address_first(footprint); cells && c.index < c.count;
         mr_address_next(&c)) {
        if (cells[c.address])
            write->distinct = false;
        cells[c.address] = 1;
    }
    *out = log->writes = log->unread = write;
    return MR_OK;
}

bool mr_write_touches(const mr_write *write, const mr_footprint *footprint)
{
    for (mr_address_iter c = mr_address_first(footprint); c.index < c.count; mr_address_next(&c))
        if (!write->cells || write->cells[c.address])
            return true;
    return false;
}

bool mr_write_log_taken(const mr_write_log *log, int since, const mr_footprint *footprint)
{
    for (const mr_write *write = log->writes; write && write->serial >= since; write = write->next)
        if (write->took && mr_write_touches(write, footprint))
            return true;
    return false;
}

void mr_write_log_read(mr_faults *faults, mr_write_log *log, int since,
                       const mr_footprint *footprint, bool data)
{
    for (mr_write **link = &log->unread; *link && (*link)->serial >= since;) {
        mr_write *write = *link;
        if ((data || write->took) && mr_write_touches(write, footprint)) {
            faults[write->writer->position] |= mr_fault_bit(MR_KIND_STALE_READ);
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

/* To a writer outside a body, returning the body's output is an ordinary read. */
void mr_write_log_return(mr_faults *faults, const mr_write_log *log, int since,
                         const mr_footprint *footprint, const mr_block *block)
{
    for (const mr_write *write = log->writes; write && write->serial >= since; write = write->next)
        if (mr_write_touches(write, footprint))
            faults[write->writer->position] |= mr_fault_bit(
                is_within(write->writer, block) ? MR_KIND_OUTPUT_OVERWRITTEN : MR_KIND_STALE_READ);
}
