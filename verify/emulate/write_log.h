/* Who has overwritten which elements, and what went wrong because of it.
 *
 * A ledger belongs to one value and to all views of it. The result of an overwrite is a new value
 * with a clean ledger, so only the first writer is blamed. */
#ifndef MR_VERIFY_EMULATE_WRITE_LOG_H
#define MR_VERIFY_EMULATE_WRITE_LOG_H

#include "verify/emulate/footprint.h"

/* In the order of their names. */
typedef enum mr_fault {
    MR_FAULT_CONSTANT_OVERWRITTEN,
    MR_FAULT_DOES_NOT_FIT,
    MR_FAULT_INPUT_OVERWRITTEN,
    MR_FAULT_OPERAND_OVERLAP,
    MR_FAULT_OUTPUT_OVERWRITTEN,
    MR_FAULT_PLACEMENT_CONFLICT,
    MR_FAULT_RACE,
    MR_FAULT_SELF_OVERLAP,
    MR_FAULT_STALE_READ,
    MR_FAULT_COUNT
} mr_fault;

/* A set of faults. A run keeps one for each node, by position. */
typedef unsigned mr_faults;

static inline mr_faults mr_fault_bit(mr_fault fault)
{
    return 1U << fault;
}

const char *mr_fault_name(mr_fault fault);

/* One node's write. */
typedef struct mr_write {
    const mr_node *writer;
    bool took;      /* the buffer, so that even the shape is lost */
    bool distinct;  /* each element of the operand had a cell of its own */
    uint8_t *cells; /* a flag for each cell of the buffer; NULL if all were written */
    struct mr_write *next;
    struct mr_write *next_unread;
} mr_write;

typedef struct mr_ledger {
    int users;
    mr_faults on_write; /* what any write is guilty of, as for a constant */
    mr_write *writes;
    mr_write *unread; /* those that nothing has read yet */
} mr_ledger;

/* Enters a write to a footprint, which is not empty, of a buffer of `cell_count` cells. */
mr_status mr_ledger_write(const mr_write **out, mr_ledger *ledger, const mr_node *writer, bool took,
                          const mr_footprint *footprint, int64_t cell_count, mr_error *err);

bool mr_write_touches(const mr_write *write, const mr_footprint *footprint);

/* Whether the footprint has lost its buffer to a take. */
bool mr_ledger_taken(const mr_ledger *ledger, const mr_footprint *footprint);

/* Blames those who wrote to what is now read. Without `data` only its shape is needed. */
void mr_ledger_read(mr_faults *faults, mr_ledger *ledger, const mr_footprint *footprint, bool data);

/* Likewise for what `block` now hands back. */
void mr_ledger_hand_back(mr_faults *faults, const mr_ledger *ledger, const mr_footprint *footprint,
                         const mr_block *block);

/* A ledger with one user, or NULL when out of memory. The last user frees it. */
mr_ledger *mr_ledger_new(void);
void mr_ledger_release(mr_ledger *ledger);

#endif
