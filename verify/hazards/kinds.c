#include "verify/hazards/kinds.h"

#include <string.h>

#include "import/common/gap.h"

/* clang-format off */
const mr_kind mr_kinds[MR_KIND_COUNT] = {
    [MR_KIND_CONSTANT_OVERWRITTEN] = {
        .name = "constant-overwritten",
        .meaning = "A node damages a weight, so that the next run is wrong.",
        .needed_by = MR_NEEDED_BY_NEXT_RUN,
        .need = "still needs the weight %",
        .python_advice = "clone() the weight first; if it is state that is meant to change, call "
                         "run_decompositions() before saving, which makes it an output",
        .repair = MR_REPAIR_COPY,
        .safe_if_dead = true},
    [MR_KIND_DOES_NOT_FIT] = {
        .name = "does-not-fit",
        .meaning = "A result is larger than the memory that it is given.",
        .repair = MR_REPAIR_ENLARGED_COPY,
        .unrepaired = "no copy of the operand has room for the result"},
    [MR_KIND_FUSED_AWAY] = {
        .name = "fused-away",
        .meaning = "A node is merged with the maker of a tensor that another node or an output "
                   "needs.",
        .need = "still needs %",
        .python_advice = "clone() the tensor for this node",
        .repair = MR_REPAIR_COPY,
        .at_load = true},
    [MR_KIND_INPUT_OVERWRITTEN] = {
        .name = "input-overwritten",
        .meaning = "A node damages the caller's input.",
        .needed_by = MR_NEEDED_BY_CALLER,
        .need = "has only lent the input %",
        .python_advice = "clone() the input first, or use the operator's out-of-place form",
        .repair = MR_REPAIR_COPY,
        .safe_if_dead = true},
    [MR_KIND_LIFETIME_OVERLAP] = {
        .name = "lifetime-overlap",
        .meaning = "A memory plan gives a node bytes that a live tensor holds."},
    [MR_KIND_OPERAND_OVERLAP] = {
        .name = "operand-overlap",
        .meaning = "A node damages an operand that it has still to read.",
        .needed_by = MR_NEEDED_BY_WRITER,
        .python_advice = "clone() the operand that is only read, as in a.add_(b.clone())",
        .repair = MR_REPAIR_COPY,
        .unrepaired = "it reads its operand where it has already written, and would do so in a "
                      "copy"},
    [MR_KIND_OUTPUT_ALIASED] = {
        .name = "output-aliased",
        .meaning = "An output shares memory with an input, a weight or another output.",
        .needed_by = MR_NEEDED_BY_CALLER,
        .need = "expects it to be distinct from %",
        .python_advice = "clone() the tensor before returning it",
        .repair = MR_REPAIR_COPY_OUTPUT,
        .unrepaired = "the output is also an input or another output, so a copy cannot take its "
                      "name; in the model, return an Identity of it under a new name"},
    [MR_KIND_OUTPUT_OVERWRITTEN] = {
        .name = "output-overwritten",
        .meaning = "A node damages an output of the graph.",
        .needed_by = MR_NEEDED_BY_CALLER,
        .need = "expects % as an output",
        .repair = MR_REPAIR_COPY,
        .safe_if_dead = true},
    [MR_KIND_PLACEMENT_CONFLICT] = {
        .name = "placement-conflict",
        .meaning = "A copy-free Concat needs one tensor at two addresses.",
        .harm = ", but it already has another address",
        .repair = MR_REPAIR_COPY_ALL},
    [MR_KIND_RACE] = {
        .name = "race",
        .meaning = "A node damages a tensor that another node may not have read yet.",
        .needed_by = MR_NEEDED_BY_EARLIER_READER,
        .need = "needs %, and nothing makes it run first",
        .repair = MR_REPAIR_COPY,
        .safe_if_dead = true},
    [MR_KIND_SELF_OVERLAP] = {
        .name = "self-overlap",
        .meaning = "A node writes to a view in which several elements share one address.",
        .harm = ", in which several elements share one address",
        .python_advice = "clone() the expanded tensor before writing to it, or use the operator's "
                         "out-of-place form",
        .repair = MR_REPAIR_COPY},
    [MR_KIND_SHARED_CONSTANT] = {
        .name = "shared-constant",
        .meaning = "The runtime rewrites a constant for one node, but another use needs it as it "
                   "was.",
        .need = "needs % as the file has it",
        .python_advice = "give this node a parameter of its own",
        .repair = MR_REPAIR_OWN_CONSTANT,
        .at_load = true},
    [MR_KIND_STALE_READ] = {
        .name = "stale-read",
        .meaning = "A node damages a tensor that a later node reads.",
        .needed_by = MR_NEEDED_BY_LATER_READER,
        .need = "still needs %",
        .repair = MR_REPAIR_COPY,
        .safe_if_dead = true},
};
/* clang-format on */

const mr_kind *mr_kind_find(const char *name)
{
    static const mr_kind unknown = {.meaning = "The query of this rule gives a row."};
    static const mr_kind gap = {.meaning = "The analysis does not cover a part of the model."};
    if (strcmp(name, MR_NOT_CHECKED) == 0)
        return &gap;
    for (const mr_kind *kind = mr_kinds; kind < mr_kinds + MR_KIND_COUNT; kind++)
        if (strcmp(name, kind->name) == 0)
            return kind;
    return &unknown;
}
