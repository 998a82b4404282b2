/* A statement is drawn from a template without regard to shapes, and kept if inference takes it. */
#include "tests/support/random_network.h"

#include <inttypes.h>
#include <string.h>

#include "engine/infer/infer.h"
#include "tests/support/graph_text.h"
#include "tests/support/quantised_templates.h"
#include "tests/support/random_graph.h"

enum {
    MAX_TENSORS = 64,
    MAX_ELEMENTS = 30000
};

/* # is the statement's number, so t# is its result. A is a recent tensor, with the batch N, the
 * channels C, the last two sizes H and W, and the shape S. B has A's shape, and J all of it but the
 * channels. K is a small number, the same throughout the statement. Each letter follows a $. */
static const char *const templates[] = {
    "const w#: float32[$K,$C,1,1]; const b#: float32[$K]; t# = Conv($A, w#, b#)",
    "const w#: float32[$C,$C,3,3]; t# = Conv($A, w#, pads=[1,1,1,1])",
    "const w#: float32[$C,$C,1,1]; c# = Conv($A, w#); s# = Add($B, c#); t# = Relu(s#)",
    "const w#: float32[$K,$C,3,2]; t# = Conv($A, w#, pads=[1,0,1,1], strides=[2,1])",
    "const w#: float32[$C,1,3,3]; t# = Conv($A, w#, pads=[1,1,1,1], group=$C)",
    "const w#: float32[$K,$C,3]; t# = Conv($A, w#, pads=[1,1])",
    "const w#: float32[$C,$K,2,2]; t# = ConvTranspose($A, w#, strides=[2,2])",
    "t# = MaxPool($A, kernel_shape=[3,3], pads=[1,1,1,1])",
    "t# = AveragePool($A, kernel_shape=[2,2], strides=[2,2])",
    "t# = Resize($A, _, [1.0,1.0,2.0,1.5], mode=\"linear\")",
    "g# = GlobalAveragePool($A); s# = HardSigmoid(g#); t# = Mul(s#, $B)",
    "g# = ReduceMean($A, [-1,-2]); s# = Sigmoid(g#); t# = Mul($A, s#)",
    "t# = ReduceMean($A, [2,3], keepdims=0)",
    "const m#: float32[$C]; v# = Abs(m#); t# = BatchNormalization($A, m#, v#, m#, v#)",
    "t# = Relu($A)",
    "t# = Clip($A, -0.5, 6.0)",
    "t# = LeakyRelu($A, alpha=0.1)",
    "t# = HardSwish($A)",
    "t# = Tanh($A)",
    "t# = Softplus($A)",
    "t# = Gelu($A)",
    "a# = Abs($A); s# = Sqrt(a#); n# = Neg(s#); t# = Exp(n#)",
    "const p#: float32[$C,1,1]; t# = PRelu($A, p#)",
    "s# = Sigmoid($A); t# = Mul($A, s#)",
    "d# = Div($A, 1.414); e# = Erf(d#); a# = Add(e#, 1.0); m# = Mul($A, a#); t# = Mul(m#, 0.5)",
    "h# = Mul($A, 0.5); p# = Pow($A, 3.0); a# = Add($A, p#); e# = Tanh(a#); t# = Mul(h#, e#)",
    "p# = Pow($A, 2); a# = Add(p#, 1.0); t# = Reciprocal(a#)",
    "t# = Add($A, $B)",
    "t# = Sum($B, $A)",
    "t# = Sub($B, $A)",
    "t# = Max($A, $B)",
    "t# = Min(0.25, $A)",
    "l# = Less($A, $B); t# = Where(l#, $B, $A)",
    "const k#: float32[$W]; t# = Sub(k#, $A)",
    "const k#: float32[$H,1]; t# = Mul($A, k#)",
    "const k#: float32$S; t# = Add($A, k#)",
    "t# = Concat($A, $J, axis=1)",
    "t# = Concat($J, $A, $J, axis=1)",
    "t# = Concat($A, $B, axis=-1)",
    "t#, u# = Split($A, axis=1, num_outputs=2)",
    "u#, v# = Split($A, axis=1, num_outputs=2); t# = Mul(u#, v#)",
    "t# = Slice($A, [1], [99], [1])",
    "t# = Slice($A, [-1], [-99], [-1], [-1])",
    "t# = Slice($A, [0], [99], [2], [2])",
    "t# = Gather($A, 0, axis=1)",
    "t# = Pad($A, [0,0,1,0,0,0,2,1])",
    "t# = Pad($A, [0,1,0,0,0,2,0,1], 0.5)",
    "r# = Reshape($A, [$N,2,-1,$H,$W]); p# = Transpose(r#, perm=[0,2,1,3,4]); t# = Reshape(p#, $S)",
    "t# = Transpose($A, perm=[0,2,3,1])",
    "t# = Transpose($A, perm=[0,3,1,2])",
    "t# = Transpose($A, perm=[0,2,1,3])",
    "p# = Transpose($A, perm=[0,1,3,2]); t# = Add($A, p#)",
    "t# = Reshape($A, [0,0,-1])",
    "t# = Unsqueeze($A, [-1])",
    "t# = Identity($A)",
    "c# = Copy($A); s# = Sigmoid(c#); t# = Mul($A, s#)",
    "c# = Copy($A, $B); t# = Concat(c#, $A, axis=1)",
    "s# = Slice($A, [0], [1], [1]); t# = Expand(s#, $S)",
    "const w#: float32[$W,$K]; const b#: float32[$K]; m# = MatMul($A, w#); t# = Add(b#, m#)",
    "const w#: float32[64,$W]; p# = Transpose(w#); t# = MatMul($A, p#)",
    "const w#: float32[$W,$H]; p# = Transpose(w#); t# = Sub($A, p#)",
    "p# = Transpose($B, perm=[0,1,3,2]); t# = MatMul($A, p#)",
    "p# = Transpose($A, perm=[0,1,3,2]); m# = MatMul(p#, $B); t# = Transpose(m#, perm=[0,2,1,3])",
    ("const w#: float32[$K,$W]; const b#: float32[$K]; r# = Reshape($A, [-1,$W]);"
     "g# = Gemm(r#, w#, b#, transB=1); t# = Reshape(g#, [$N,-1,$H,$K])"),
    "r# = Flatten($A, axis=-1); t# = Gemm(r#, r#, 0.5, transA=1)",
    "t# = Softmax($A)",
    "const g#: float32[$W]; t# = LayerNormalization($A, g#, g#)",
};

#define FLOAT32 "result_type=\"float32\""

static const char *const other_templates[] = {
    ("const w#: float32[$K,1,1,$W]; const b#: float32[$K];"
     "t# = tflite.CONV_2D($A, w#, b#, activation=\"RELU6\")"),
    ("const w#: float32[$W,3,3,$W]; const b#: float32[$W]; c# = tflite.CONV_2D($A, w#, b#);"
     "t# = tflite.ADD(c#, $B, activation=\"RELU\")"),
    ("const w#: float32[1,3,3,$W]; const b#: float32[$W]; const p#: float32[1,1,$W];"
     "c# = tflite.DEPTHWISE_CONV_2D($A, w#, b#, stride_w=2); t# = tflite.PRELU(c#, p#)"),
    ("const w#: float32[$K,$W]; const b#: float32[$K];"
     "t# = tflite.FULLY_CONNECTED($A, w#, b#, keep_num_dims=1, activation=\"RELU\")"),
    "p# = tflite.MAX_POOL_2D($A, filter_width=2, filter_height=3); t# = tflite.MUL(p#, $B)",
    "m# = tflite.MEAN($A, [1,2], keep_dims=1); s# = tflite.LOGISTIC(m#); t# = tflite.MUL($B, s#)",
    "t# = tflite.RESIZE_BILINEAR($A, [5,7], half_pixel_centers=1)",
    "t# = tflite.RESIZE_NEAREST_NEIGHBOR($A, [5,7])",
    "t# = tflite.CONCATENATION($A, $B, axis=-1)",
    "const p#: int32[4,2] = [0,0,1,0,0,1,0,2]; t# = tflite.PAD($A, p#)",
    "t# = tflite.GATHER($A, [0,0], axis=1)",
    "t# = tflite.HARD_SWISH($A)",
    ("const w#: float32[3,3,$W,$K]; const b#: float32[$K];"
     "c# = sadl.Conv2D($A, w#, strides=[1,1], pads=[1,1,1,1]); a# = sadl.BiasAdd(c#, b#);"
     "t# = sadl.LeakyRelu(a#, 0.25)"),
    "t# = sadl.Identity($A)",
    ("const w#: float32[$K,$W]; const b#: float32[$K];"
     "l# = aten.linear($A, w#, b#, operands=[\"input\",\"weight\",\"bias\"], " FLOAT32 ");"
     "t# = aten.gelu(l#, operands=[\"self\"], " FLOAT32 ")"),
    ("const w#: float32[$K,$C,1,1];"
     "t# = aten.conv2d($A, w#, operands=[\"input\",\"weight\"], " FLOAT32 ")"),
    ("t#, m#, r# = aten.native_layer_norm($A, normalized_shape=[$W], eps=0.001,"
     "operands=[\"input\"], " FLOAT32 ")"),
    ("t# = aten.scaled_dot_product_attention($A, $B, $B, is_causal=1,"
     "operands=[\"query\",\"key\",\"value\"], " FLOAT32 ")"),
};

typedef struct network {
    uint64_t state;
    mr_shape shapes[MAX_TENSORS];
    bool read[MAX_TENSORS];
    int count;
    bool is_signed;
    int zeros[2];
} network;

static int pick_like(network *n, int like, bool any_channels)
{
    for (;;) {
        const int other = random_below(&n->state, n->count);
        mr_shape shape = n->shapes[other];
        if (any_channels)
            shape.dims[1] = n->shapes[like].dims[1];
        if (mr_shape_same(&shape, &n->shapes[like]))
            return other;
    }
}

/* Zero points are often the middle or an end, and often those of the statement before. */
static void draw_codes(network *n)
{
    static const int usual[] = {128, 128, 0, 255};
    if (random_below(&n->state, 2) == 0)
        return;
    n->is_signed = random_below(&n->state, 2);
    for (int i = 0; i < 2; i++)
        n->zeros[i] = (random_below(&n->state, 2) ? usual[random_below(&n->state, MR_COUNT(usual))]
                                                  : random_below(&n->state, 256)) -
                      128 * n->is_signed;
}

/* The letters of quantised_templates.h. */
static void write_quantised(mr_text *out, network *n, char letter, int64_t count)
{
    if (letter == 'T')
        mr_text_add(out, n->is_signed ? "int8" : "uint8");
    else if (letter == 'D' || letter == 'P')
        mr_text_format(out, "%d", random_below(&n->state, 3) + (letter == 'D'));
    else if (letter == 'L' || letter == 'O')
        for (int i = 0; i < count; i++)
            mr_text_format(out, letter == 'L' ? "%s0.00%d" : "%s0", i ? "," : "", 20 + i % 19);
    else
        mr_text_format(out, "%d", letter == 'Y' && n->is_signed ? 0 : n->zeros[letter != 'Z']);
}

static void write_statement(mr_text *out, network *n, const char *template)
{
    static const int sizes[] = {1, 2, 3, 4, 6, 8, 16, 18, 32, 35};
    int a = n->count - 1;
    while (a > 0 && random_below(&n->state, 3) == 0)
        a--;
    const int tensors[] = {a, pick_like(n, a, false), pick_like(n, a, true)};
    const mr_shape *shape = &n->shapes[a];
    const int64_t numbers[] = {shape->dims[0], shape->dims[1], shape->dims[shape->rank - 2],
                               shape->dims[shape->rank - 1],
                               sizes[random_below(&n->state, MR_COUNT(sizes))]};
    static const char letters[] = "ABJNCHWKS";
    for (const char *at = template; *at; at++) {
        if (*at == '$' && strchr("TZVYLODP", at[1])) {
            write_quantised(out, n, *++at, numbers[4]);
            continue;
        }
        const long letter = *at == '$' ? strchr(letters, *++at) - letters : -1;
        if (*at == '#') {
            mr_text_format(out, "%d", n->count);
        } else if (letter < 0) {
            mr_text_append(out, at, 1);
        } else if (letter < 3) {
            mr_text_format(out, "t%d", tensors[letter]);
            n->read[tensors[letter]] = true;
        } else if (*at != 'S') {
            mr_text_format(out, "%" PRId64, numbers[letter - 3]);
        } else {
            mr_text_add(out, mr_shape_label(shape).text);
        }
    }
    mr_text_add(out, ";\n");
}

/* Checks a statement by itself, on inputs that stand for the tensors so far. */
static bool admit(network *n, const mr_text *statement)
{
    mr_text text = {0};
    mr_text_add(&text, "opset 20;");
    for (int i = 0; i < n->count; i++)
        mr_text_format(&text, "input t%d: float32%s;", i, mr_shape_label(&n->shapes[i]).text);
    mr_text_format(&text, "%s return t%d", mr_text_string(statement), n->count);
    mr_graph *graph = NULL;
    mr_error ignored;
    bool valid = graph_from_text(&graph, mr_text_string(&text), &ignored) == MR_OK &&
                 mr_graph_infer(graph, &ignored) == MR_OK;
    if (valid) {
        const mr_shape *shape = &graph->main->outputs[0]->value.shape;
        valid = shape->rank >= 2 && shape->rank <= 4 && mr_shape_count(shape) > 0 &&
                mr_shape_count(shape) <= MAX_ELEMENTS && shape->dims[1] < 128;
        n->shapes[n->count] = *shape;
    }
    mr_graph_free(graph);
    mr_text_free(&text);
    return valid;
}

void random_network(mr_text *out, uint64_t seed, int statement_count, network_kind kind)
{
    network n = {.state = seed, .count = 1};
    const int64_t side = 1 + random_below(&n.state, 18);
    n.shapes[0] = (mr_shape){4,
                             {1 + random_below(&n.state, 2), 1 + random_below(&n.state, 20), side,
                              side + random_below(&n.state, 2)}};
    mr_text_format(out, "opset 20; input t0: float32%s;\n", mr_shape_label(&n.shapes[0]).text);
    while (n.count <= statement_count && n.count < MAX_TENSORS) {
        mr_text statement = {0};
        network next = n;
        /* Convolutions, which come first, bring the images that the rest is about. */
        const int choices = random_below(&next.state, 4) == 0 ? 5 : MR_COUNT(templates);
        const char *template = templates[random_below(&next.state, choices)];
        if (kind == OTHER_FORMATS && random_below(&next.state, 2) == 0)
            template = other_templates[random_below(&next.state, MR_COUNT(other_templates))];
        if (kind == QUANTISED)
            draw_codes(&next);
        if (kind == QUANTISED && random_below(&next.state, 4) != 0)
            template =
                quantised_templates[random_below(&next.state, MR_COUNT(quantised_templates))];
        write_statement(&statement, &next, template);
        n.state = next.state;
        if (admit(&next, &statement)) {
            mr_text_add(out, mr_text_string(&statement));
            n = next;
            n.count++;
        }
        mr_text_free(&statement);
    }
    mr_text_format(out, "return t%d", n.count - 1);
    for (int i = 0; i < n.count - 1; i++)
        if (!n.read[i] || random_below(&n.state, 16) == 0)
            mr_text_format(out, ", t%d", i);
}
