/* The atlas numbers the distinct regions that nodes write or use, and finds those that overlap. */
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

/* Zeroed but for `sharing`, an atlas is empty. The caller frees its arena. */
typedef struct mr_atlas {
    const mr_sharing *sharing;
    struct mr_area **by_tensor;
    struct mr_area **by_root; /* lists */
    mr_map by_key;
    int count;
    mr_arena arena;
} mr_atlas;

/* Each notes the region of a tensor that is not empty, and gives its number; 0 if out of memory. */
int mr_atlas_write(mr_atlas *atlas, const mr_tensor *tensor);
int mr_atlas_use(mr_atlas *atlas, const mr_tensor *tensor, mr_need need);

/* Fills the table overlap. */
mr_status mr_atlas_store(mr_atlas *atlas, const mr_analysis *analysis, mr_error *err);

#endif
