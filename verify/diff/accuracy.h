/* How well a second model, such as a quantised one, keeps the outputs of the first over a data set,
 * and where it loses most. */
#ifndef MR_VERIFY_DIFF_ACCURACY_H
#define MR_VERIFY_DIFF_ACCURACY_H

#include "verify/diff/diff.h"
#include "verify/model/loaded.h"

typedef struct mr_output_accuracy {
    const char *name; /* in the first model */
    /* Infinite if they are equal. Minus infinity for a NaN or an infinity on one side only. */
    double sqnr_db;
    double cosine;
    double top1_agreement; /* NaN for an output that is a single real number */
} mr_output_accuracy;

typedef struct mr_accuracy {
    int64_t sample_count;
    mr_output_accuracy *outputs;
    size_t output_count;
    /* The node of the first model whose counterpart is furthest from it on the same operands. NULL
     * if none differs. */
    const mr_node *worst_node;
    double worst_sqnr_db;
    size_t compared_nodes;
} mr_accuracy;

/* Takes the place of mr_diff_values, which it calls for the first sample. `inputs_path` is a tensor
 * file or a data set for the first model, or NULL for generated inputs. The result lives in the
 * diff's arena. Fails if the engine cannot run both, or if their outputs cannot be compared. */
mr_status mr_diff_accuracy(mr_accuracy *out, mr_diff *diff, const mr_loaded_model *first,
                           const char *inputs_path, const mr_diff_options *options, mr_error *err);

/* Whether every output reaches both. Either may be NaN for none; fails if that leaves an agreement
 * that no output has. */
mr_status mr_accuracy_reaches(bool *out, const mr_accuracy *accuracy, double min_sqnr_db,
                              double min_top1, mr_error *err);

#endif
