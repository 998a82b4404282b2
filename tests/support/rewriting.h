/* What the tests of rewrites and plans share. */
#ifndef MR_TESTS_REWRITING_H
#define MR_TESTS_REWRITING_H

#include "tests/support/support.h"
#include "verify/hazards/analysis.h"

/* The start of most graphs: t is a result that nothing but the graph itself protects. */
#define WITH_T "input x: float32[4,4]; const w: float32[4,4]; t = MatMul(x, w);"

/* Parts of targets. */
#define OVERWRITE(ops) "{'ops': [" ops "], 'effect': 'overwrite'}"
#define VIEW(ops) "{'ops': [" ops "], 'effect': 'view'}"
#define RULES(...) "'rules': [" __VA_ARGS__ "]"

/* A built-in target's name, or the keys of a target file with ' for ". */
mr_target *rewriting_target(const char *name_or_keys);

mr_graph *rewriting_graph(const char *text);
size_t rewriting_hazards(const mr_graph *graph, const mr_target *target);

/* The nodes and outputs as "a=Neg(t); y=If(c){return a}{return t}; return y", without attributes.
 * It holds until the next call. */
const char *rewriting_outline(const mr_graph *graph);

/* Emulating the target on `rewritten` must give the bits that the engine gives for `original`. */
void assert_same_under(const mr_graph *original, const mr_graph *rewritten,
                       const mr_target *target);

#endif
