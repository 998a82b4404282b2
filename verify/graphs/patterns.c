/* A pattern is a list of steps, and a step has alternatives between bars. An alternative is an
 * operator's name and then words:
 *
 *     none      the operator is drawn on the result before (operators.h)
 *     @WORD     it is drawn on that operand
 *     0, 1, _   an operand: the pattern's input, the result of step 1, the result before
 *     x, y      a new input: shaped like the result before, or broadcast against it
 *     s, c, v   a weight: a scalar, one for each channel, one for each place of the last axis
 *     m         a square matrix
 *     #0.5      this scalar
 *     [1,-1]    these integers
 *     last      the last axis, as `axes`
 *     a=1       an attribute */
#include "verify/graphs/patterns.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "verify/graphs/operators.h"

enum {
    MAX_STEPS = 8,
    ATTEMPTS = 8, /* as some values are refused */
    PATTERN_OPSET = 17
};

typedef enum variation {
    /* Fusing them is the common case, which random graphs cover. */
    INNER_USES,
    ALONE_TOO,
    ALONE,
    SHARED_WEIGHTS
} variation;

typedef struct pattern {
    int rank; /* of its input */
    variation varies;
    const char *steps[MAX_STEPS];
} pattern;

#define CLAMPS "Relu|Clip|LeakyRelu"
#define ACTIVATIONS CLAMPS "|Sigmoid|HardSwish|PRelu"
#define AFFINE "BatchNormalization|Mul _ c|Mul c _|Add _ c|Add c _|Sub c _|Div _ c"
#define WEIGHTED "Conv|ConvTranspose|InstanceNormalization|BatchNormalization|MatMul|Mul _ v"

static const pattern patterns[] = {
    /* Epilogues. */
    {4, INNER_USES, {"Conv|ConvTranspose", ACTIVATIONS "|BatchNormalization|Mul _ c|Add _ c"}},
    {2, INNER_USES, {"Gemm|MatMul", "Relu|Sigmoid|BatchNormalization|Add _ v|Mul _ s|Add _ x"}},
    {4, INNER_USES, {"Add _ x|Mul _ x|Sub _ c|Max _ x|BatchNormalization", "Relu|Clip|Tanh"}},
    {4, INNER_USES, {"InstanceNormalization|MaxPool|AveragePool|Concat", "Relu|Mul _ c"}},
    {4, ALONE_TOO, {"Conv", "Add _ x|Add x _|Add _ y|Mul _ x|Add _ 0", "Relu"}},
    {4, ALONE_TOO, {"Conv", "Conv @x|Conv @y|Conv @0", "Add 1 2"}},
    {4, ALONE_TOO, {"Conv", "Conv @x|Conv @0", "Concat 1 2 axis=1"}},
    /* Scales and shifts that fold into weights or each other. */
    {4, ALONE, {"Conv|ConvTranspose", AFFINE, "BatchNormalization|Mul _ c|Add _ c"}},
    {4, INNER_USES, {"BatchNormalization|Mul _ c|Add _ c", "Conv|BatchNormalization|Add _ c"}},
    {3, ALONE_TOO, {"MatMul", "Add _ v|Add v _", "Relu|Add _ x"}},
    {3, INNER_USES, {"Mul _ s|Div _ s|Transpose", "MatMul|Softmax"}},
    {4, ALONE_TOO, {"Pad", "Conv|MaxPool|AveragePool"}},
    /* Nodes that are dropped, merged or moved past others. */
    {4,
     INNER_USES,
     {"Reshape|Flatten|Identity|Dropout|Transpose|Cast|Slice|Mul _ #1", "Relu|Exp|Reshape"}},
    {4, INNER_USES, {CLAMPS, "Relu|Clip|MaxPool|Identity"}},
    {4, ALONE_TOO, {"Transpose", "Transpose|ReduceMean|Add _ x"}},
    {4, ALONE_TOO, {"Transpose", "Relu|Softmax", "Transpose"}},
    {4, ALONE_TOO, {"Unsqueeze", "Squeeze"}},
    {4, INNER_USES, {"Concat|Split|Slice", "Concat|Slice"}},
    {4, ALONE_TOO, {"GlobalAveragePool", "Flatten", "Gemm"}},
    /* Functions that exporters spell out. */
    {4, ALONE_TOO, {"Sigmoid|HardSigmoid 0 alpha=0.16666667 beta=0.5", "Mul 0 1|Mul 1 0"}},
    {4, ALONE_TOO, {"Add 0 #3", "Clip _ #0 #6", "Mul 0 _", "Div _ #6"}},
    {4, ALONE_TOO, {"Add 0 #3", "Clip _ #0 #6", "Div _ #6", "Mul 0 _"}},
    {4, ALONE_TOO, {"Softplus", "Tanh", "Mul 0 _"}},
    {4, ALONE_TOO, {"Mul 0 #0.1", "Max 0 _"}},
    {4, ALONE_TOO, {"Max 0 #0", "Min _ #6"}},
    {3, ALONE_TOO, {"Div 0 #1.4142135", "Erf", "Add _ #1", "Mul 0 _", "Mul _ #0.5"}},
    {3, ALONE_TOO, {"Mul 0 #0.5", "Div 0 #1.4142135", "Erf", "Add _ #1", "Mul 1 _"}},
    {3,
     ALONE_TOO,
     {"Pow 0 #3", "Mul _ #0.044715", "Add 0 _", "Mul _ #0.7978846", "Tanh", "Add _ #1", "Mul 0 _",
      "Mul _ #0.5"}},
    {3,
     ALONE_TOO,
     {"ReduceMean 0 last", "Sub 0 _", "Pow _ #2", "ReduceMean _ last", "Add _ #0.00001", "Sqrt _",
      "Div 2 _"}},
    {3,
     ALONE_TOO,
     {"Pow 0 #2", "ReduceMean _ last", "Add _ #0.00001", "Sqrt _", "Div 0 _", "Mul v _"}},
    {3, ALONE_TOO, {"ReduceL2 0 last", "Max _ #0.00001", "Div 0 _"}},
    {3, ALONE_TOO, {"Exp", "ReduceSum _ last", "Div 1 _"}},
    {3, ALONE_TOO, {"Softmax", "Log _"}},
    {3, ALONE_TOO, {"Sub 0 x", "Mul 1 1|Pow _ #2"}},
    {3, ALONE_TOO, {"LayerNormalization", "Mul _ v", "Add _ v"}},
    {3, ALONE_TOO, {"Add 0 x", "LayerNormalization"}},
    {4,
     ALONE_TOO,
     {"Transpose x perm=0,1,3,2", "MatMul 0 _", "Mul _ #0.125", "Softmax _ axis=-1", "MatMul _ 0"}},
    {4, ALONE_TOO, {"GlobalAveragePool", "Conv", "Sigmoid", "Mul 0 _"}},
    {4,
     ALONE_TOO,
     {"Reshape 0 [0,2,-1,4,4]", "Transpose _ perm=0,2,1,3,4", "Reshape _ [0,-1,4,4]"}},
    /* Constants that are repacked, and equal nodes that are merged. */
    {4, SHARED_WEIGHTS, {WEIGHTED, WEIGHTED}},
    {2, SHARED_WEIGHTS, {"Gemm|MatMul", "Relu", "Gemm|MatMul|Gemm _ m transB=1"}},
    {4, SHARED_WEIGHTS, {"Conv", AFFINE, "Conv @0"}},
};

static size_t alternative_count(const char *step)
{
    size_t count = 1;
    for (; *step; step++)
        count += *step == '|';
    return count;
}

static int step_count(const pattern *p)
{
    int count = 0;
    while (count < MAX_STEPS && p->steps[count])
        count++;
    return count;
}

static size_t chain_count(const pattern *p)
{
    size_t count = 1;
    for (int i = 0; i < step_count(p); i++)
        count *= alternative_count(p->steps[i]);
    return count;
}

/* Two for each inner tensor, and then the chain alone. */
static size_t inner_use_count(const pattern *p)
{
    return p->varies == INNER_USES || p->varies == ALONE_TOO ? 2 * (size_t)(step_count(p) - 1) : 0;
}

static size_t graph_count(const pattern *p)
{
    return chain_count(p) * (inner_use_count(p) + (p->varies != INNER_USES));
}

size_t mr_pattern_count(void)
{
    size_t count = 0;
    for (size_t i = 0; i < MR_COUNT(patterns); i++)
        count += graph_count(&patterns[i]);
    return count;
}

typedef struct chain {
    mr_builder *b;
    mr_tensor *values[MAX_STEPS + 1];
    int count;
} chain;

static mr_tensor *integer_list(mr_builder *b, const char *word)
{
    int64_t values[MR_MAX_RANK];
    int count = 0;
    for (char *end = (char *)word; *end != ']' && count < MR_MAX_RANK;)
        values[count++] = strtoll(end + 1, &end, 10);
    return mr_build_ints(b, count, values);
}

static mr_tensor *operand_of(const chain *c, const char *word)
{
    mr_builder *b = c->b;
    mr_tensor *before = c->values[c->count - 1];
    const mr_dtype dtype = before->value.dtype;
    mr_shape shape = before->value.shape;
    const int64_t last = shape.rank ? shape.dims[shape.rank - 1] : 1;
    switch (*word) {
    case '_':
        return before;
    case 'y':
        if (shape.rank > 0)
            shape.dims[mr_build_between(b, shape.rank / 2, shape.rank - 1)] = 1;
        return mr_build_input(b, dtype, shape);
    case 'x':
        return mr_build_input(b, dtype, shape);
    case 's':
        return mr_build_weight(b, dtype, (mr_shape){0});
    case 'c':
        return mr_build_weight(b, dtype, mr_channel_shape(shape));
    case 'v':
        return mr_build_weight(b, dtype, (mr_shape){1, {last}});
    case 'm':
        return mr_build_weight(b, dtype, (mr_shape){2, {last, last}});
    case '#':
        return mr_build_scalar(b, dtype, strtod(word + 1, NULL) * (mr_build_rarely(b, 12) ? 2 : 1));
    case '[':
        return integer_list(b, word);
    default:
        /* The wrong tensor, where a runtime may take it for granted. */
        if (*word == '0' && c->count > 1 && mr_build_rarely(b, 8))
            return mr_build_input(b, c->values[0]->value.dtype, c->values[0]->value.shape);
        return c->values[*word - '0'];
    }
}

static mr_tensor *build_step(const chain *c, const char *step, size_t alternative)
{
    mr_builder *b = c->b;
    for (; alternative > 0; alternative--)
        step += strcspn(step, "|") + 1;
    char text[64];
    snprintf(text, sizeof text, "%.*s", (int)strcspn(step, "|"), step);
    char *rest = NULL;
    mr_draft draft = {.op = strtok_r(text, " ", &rest)};
    const char *word = strtok_r(NULL, " ", &rest);
    if (!word || *word == '@')
        return mr_build_op(b, draft.op, operand_of(c, word ? word + 1 : "_"));
    for (; word; word = strtok_r(NULL, " ", &rest)) {
        if (strchr(word, '='))
            mr_draft_attr(&draft, "%s", word);
        else if (strcmp(word, "last") == 0)
            mr_draft_axes(&draft, b, 1, (const int64_t[]){mr_build_rarely(b, 6) ? 0 : -1});
        else
            mr_draft_operand(&draft, operand_of(c, word));
    }
    mr_tensor *first = draft.operands[0];
    if (draft.operand_count == 2 && strcmp(mr_op_family(draft.op), "binary") == 0 &&
        strcmp(draft.op, "Pow") != 0 && mr_build_rarely(b, 6)) {
        draft.operands[0] = draft.operands[1];
        draft.operands[1] = first;
    }
    return mr_build_draft(b, &draft);
}

static mr_tensor *build_chain(chain *c, const pattern *p, size_t choice)
{
    for (int i = 0; i < step_count(p) && c->values[c->count - 1]; i++) {
        const size_t count = alternative_count(p->steps[i]);
        c->values[c->count] = build_step(c, p->steps[i], choice % count);
        c->count++;
        choice /= count;
    }
    return c->values[c->count - 1];
}

mr_tensor *mr_build_pattern(mr_builder *b, mr_tensor *x)
{
    if (!x || x->value.dtype != MR_F32)
        return NULL;
    const pattern *p = &MR_PICK(b, patterns);
    const int64_t choice = mr_build_between(b, 0, (int64_t)chain_count(p) - 1);
    const mr_build_mark before = mr_build_here(b);
    const bool shares = b->shares_weights;
    b->shares_weights |= p->varies == SHARED_WEIGHTS;
    chain c = {b, {x}, 1};
    mr_tensor *result = build_chain(&c, p, (size_t)choice);
    b->shares_weights = shares;
    if (!result)
        mr_build_undo(b, before);
    return result;
}

/* All sizes but the batch are equal, so that weights are square and a mixed-up axis still fits. */
static mr_shape pattern_shape(mr_builder *b, int rank)
{
    const int64_t side = mr_build_one_in(b, 2) ? 4 : 8;
    return (mr_shape){rank, {mr_build_one_in(b, 4) ? 2 : 1, side, side, side}};
}

static void build_enumerated(mr_builder *b, const pattern *p, size_t index)
{
    const size_t use = index / chain_count(p);
    b->plain = true;
    b->shares_weights = p->varies == SHARED_WEIGHTS;
    chain c = {b, {mr_build_input(b, MR_F32, pattern_shape(b, p->rank))}, 1};
    mr_tensor *result = build_chain(&c, p, index % chain_count(p));
    if (!result)
        return;
    if (use < inner_use_count(p)) {
        mr_tensor *inner = c.values[1 + use / 2];
        mr_tensor *other = use % 2 ? mr_build_op(b, "Neg", inner) : inner;
        mr_build_output(b, mr_build_one_in(b, 2) ? result : other);
        mr_build_output(b, other);
    }
    mr_build_output(b, result);
    for (int i = 1; i < c.count; i++)
        if (mr_tensor_reader_count(c.values[i]) == 0)
            mr_build_output(b, c.values[i]);
}

mr_status mr_example_of_pattern(mr_example *out, size_t index, uint64_t seed, mr_error *err)
{
    const pattern *p = patterns;
    for (index %= mr_pattern_count(); index >= graph_count(p); p++)
        index -= graph_count(p);
    *out = (mr_example){0};
    for (uint64_t attempt = 0; attempt < ATTEMPTS && !out->graph; attempt++) {
        mr_builder b;
        mr_builder_open(&b, PATTERN_OPSET, seed + attempt, err);
        build_enumerated(&b, p, index);
        MR_TRY(mr_builder_finish(out, &b));
    }
    return MR_OK;
}
