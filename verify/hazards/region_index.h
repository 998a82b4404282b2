/* Numbers the distinct regions that nodes write or use, and finds those that overlap. */
#ifndef MR_VERIFY_HAZARDS_REGION_INDEX_H
#define MR_VERIFY_HAZARDS_REGION_INDEX_H

#include "verify/hazards/sharing.h"

typedef enum mr_need {
    MR_NEED_DATA,
    MR_NEED_SHAPE,
    MR_NEED_OUTPUT,
    MR_NEED_COUNT
} mr_need;

/* As the tables spell them. */
extern const char *const mr_need_names[MR_NEED_COUNT];

/* Zeroed but for `sharing`, an index is empty. The caller frees its arena. */
typedef struct mr_region_index {
    const mr_sharing *sharing;
    struct mr_indexed_region **by_tensor;
    struct mr_indexed_region **by_root; /* lists */
    mr_map by_key;
    int count;
    mr_arena arena;
} mr_region_index;

/* Each notes the region that a tensor which is not empty has under an alias, and gives its number;
 * 0 if out of memory. */
int mr_region_index_write(mr_region_index *index, const mr_tensor *tensor, const mr_alias *alias);
int mr_region_index_use(mr_region_index *index, const mr_tensor *tensor, const mr_alias *alias,
                        mr_need need);

/* Fills the table overlap. */
mr_status mr_region_index_store(mr_region_index *index, const mr_analysis *analysis, mr_error *err);

#endif
