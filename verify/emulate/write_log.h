/* Write logs: which nodes have overwritten which elements, and the faults that follow.
 *
 * A log belongs to one value and to all views of it. The result of an overwrite is a new value
 * with an empty log, so only the first writer is blamed. */
#ifndef MR_VERIFY_EMULATE_WRITE_LOG_H
#define MR_VERIFY_EMULATE_WRITE_LOG_H

#include "verify/emulate/footprint.h"
#include "verify/hazards/kinds.h"

/* A set of kinds of hazard that happened. A run keeps one for each node, by position. */
typedef unsigned mr_faults;

static inline mr_faults mr_fault_bit(mr_kind_id fault)
{
    return 1U << fault;
}

/* One node's write. */
typedef struct mr_write {
    const mr_node *writer;
    bool took;      /* it took the buffer, so even the shape is lost */
    bool distinct;  /* each element of the operand had a cell of its own */
    int serial;     /* how many writes the log had before it */
    uint8_t *cells; /* a flag for each cell of the buffer; NULL if all were written */
    struct mr_write *next;
    struct mr_write *next_unread;
} mr_write;

typedef struct mr_write_log {
    int users;
    int count;
    mr_faults on_write; /* the faults of any write, as to a constant */
    mr_write *writes;
    mr_write *unread; /* those that nothing has read yet */
} mr_write_log;

/* Logs a write to a non-empty footprint of a buffer of `cell_count` cells. */
mr_status mr_write_log_add(const mr_write **out, mr_write_log *log, const mr_node *writer,
                           bool took, const mr_footprint *footprint, int64_t cell_count,
                           mr_error *err);

bool mr_write_touches(const mr_write *write, const mr_footprint *footprint);

/* These three pass over the first `since` writes. */

/* Whether the footprint has lost its buffer to a take. */
bool mr_write_log_taken(const mr_write_log *log, int since, const mr_footprint *footprint);

/* Gives a stale read to each node that overwrote the footprint. Without `data` only the shape is
 * read, which only a take destroys. */
void mr_write_log_read(mr_faults *faults, mr_write_log *log, int since,
                       const mr_footprint *footprint, bool data);

/* Likewise for an output that `block` returns. */
void mr_write_log_return(mr_faults *faults, const mr_write_log *log, int since,
                         const mr_footprint *footprint, const mr_block *block);

/* A log with one user, or NULL when out of memory. The last user frees it. */
mr_write_log *mr_write_log_new(void);
void mr_write_log_release(mr_write_log *log);

#endif
