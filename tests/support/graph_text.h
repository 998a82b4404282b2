/* Graphs written as text, for tests:
 *
 *     opset 13;                          the default is 18
 *     input x: float32[N,4];             a name is a symbol, ? is unknown; no brackets, any rank
 *     const w: float32[4,4];             seeded values of both signs
 *     const k: int32[2] = [1, 2];
 *     t = MatMul(x, w);                  a node is named after its first result
 *     v = Reshape(t, [2, 8]);            literals are int64, or float32 if they have a point
 *     a, b = Split(t, _, axis=1);        _ is an omitted operand or result
 *     u = com.example.Op(t, mode="x");   a domain goes before the operator
 *     y = If(c, then_branch={ r = Neg(t); return r }, else_branch={ return t });
 *     declare u: float32[N,4];
 *     return y, v
 *
 * Copy is modelrepo's. An array attribute is written value=float32[1] = [2.5]. */
#ifndef MR_TESTS_GRAPH_TEXT_H
#define MR_TESTS_GRAPH_TEXT_H

#include "engine/graph/graph.h"

mr_status graph_from_text(mr_graph **out, const char *text, mr_error *err);
mr_status array_from_text(mr_array *out, const char *text, mr_error *err);

#endif
