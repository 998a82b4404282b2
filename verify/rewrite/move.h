/* Repairing the memory plan in a model's file, by giving tensors other offsets. */
#ifndef MR_VERIFY_REWRITE_MOVE_H
#define MR_VERIFY_REWRITE_MOVE_H

#include "verify/rewrite/commit.h"

/* Notes the new offsets in the tensors of `rewrite->graph`, a repair of the loaded model, and lists
 * them. Faults that no move repairs remain. `infers_views` tells whether the plan has views whose
 * bases are known only from their offsets. */
mr_status mr_move_tensors(mr_rewrite *rewrite, bool *infers_views, const mr_loaded_model *loaded,
                          mr_error *err);

#endif
