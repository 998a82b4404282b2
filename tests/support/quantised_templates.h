/* The statements of random_network that are quantised. Each quantises its operands and dequantises
 * its result, so it can follow any other.
 *
 * Beside that file's letters: T is a type of codes and Z and V are two of its values, Y is V for
 * uint8 and else 0, L is K scales and O is K zeros. D is from 1 to 3 and P from 0 to 2, anew each
 * time. */
#ifndef MR_TESTS_QUANTISED_TEMPLATES_H
#define MR_TESTS_QUANTISED_TEMPLATES_H

/* a# and b# are the codes of A and B, and x# and y# what those stand for. */
#define CODES "const z#: $T[] = [$Z]; const v#: $T[] = [$V]; a# = QuantizeLinear($A, 0.02, z#);"
#define TWO_CODES CODES "b# = QuantizeLinear($B, 0.03, v#);"
#define REALS CODES "x# = DequantizeLinear(a#, 0.02, z#);"
#define TWO_REALS REALS "b# = QuantizeLinear($B, 0.03, v#); y# = DequantizeLinear(b#, 0.03, v#);"
/* From the codes q#, and from the reals r#. */
#define FROM_CODES "; t# = DequantizeLinear(q#, 0.02, z#)"
#define FROM_REALS "; q# = QuantizeLinear(r#, 0.02, z#)" FROM_CODES

/* The codes w#, of which many are the least or the greatest, with the zero point u#. */
#define WEIGHTS(shape, zero) \
    "const f#: float32" shape "; const u#: $T[] = [" zero "]; w# = QuantizeLinear(f#, 0.006, u#);"
#define REAL_WEIGHTS(shape) WEIGHTS(shape, "$V") "k# = DequantizeLinear(w#, 0.002, u#);"
/* int8 with the K scales s#. */
#define SIGNED_WEIGHTS(shape, axis)                                               \
    "const f#: float32" shape "; const u#: int8[$K] = [$O]; s# = Div([$L], 0.5);" \
    "w# = QuantizeLinear(f#, s#, u#, axis=" axis                                  \
    "); k# = DequantizeLinear(w#, [$L], u#, axis=" axis ");"
#define BIAS(size) "const g#: float32[" size "]; h# = Mul(g#, 9000.0); c# = Cast(h#, to=6);"
#define WINDOW "pads=[$P,$P,$P,$P], strides=[$D,$D], dilations=[$D,$D]"

#define SCALED(counts, scales, zeros, dimensions)                           \
    ", scale_counts=[" counts "], scales=[" scales "], zero_points=[" zeros \
    "], quantized_dimensions=[" dimensions "])" FROM_CODES
#define LAYER SCALED("1,1,0,1", "0.02,0.002,0.02", "$Z,$Y,$Z", "0,0,0,0")
#define UNARY SCALED("1,1", "0.02,0.015", "$Z,$V", "0,0")
#define KEPT SCALED("1,1", "0.02,0.02", "$Z,$Z", "0,0")
#define BINARY SCALED("1,1,1", "0.02,0.03,0.025", "$Z,$V,$Z", "0,0,0")
#define WITH_LIST SCALED("1,0,1", "0.02,0.013", "$Z,$V", "0,0,0")
#define STRIDES "stride_h=$D, stride_w=$D"

static const char *const quantised_templates[] = {
    /* QDQ */
    (REALS REAL_WEIGHTS("[$K,$C,$D,$D]") "r# = Conv(x#, k#, " WINDOW ")" FROM_REALS),
    (REALS SIGNED_WEIGHTS(
        "[$K,$C,3,3]",
        "0") "const c#: float32[$K];"
             "e# = Conv(x#, k#, c#, pads=[1,1,1,1]); r# = Clip(e#, -0.31, 1.0)" FROM_REALS),
    (REALS REAL_WEIGHTS("[$C,1,$D,$D]") "r# = Conv(x#, k#, group=$C, " WINDOW ")" FROM_REALS),
    (REALS REAL_WEIGHTS("[$C,1,5,5]") "e# = Conv(x#, k#, group=$C, pads=[2,2,2,2]);"
                                      "h# = Add(e#, $B); t# = Tanh(h#)"),
    (REALS "const w#: int8[$C,$C,1,1]; k# = DequantizeLinear(w#, 0.03); n# = Copy(x#);"
           "e# = Conv(n#, k#); h# = Add($B, e#); t# = Relu(h#)"),
    (REALS REAL_WEIGHTS("[6,2,$D,$D]") "n# = Slice(a#, [0], [6], [1]);"
                                       "m# = DequantizeLinear(n#, 0.02, z#); r# = Conv(m#, k#, "
                                       "group=3)" FROM_REALS),
    (REALS REAL_WEIGHTS("[$K,$C,3]") "r# = Conv(x#, k#, pads=[1,2])" FROM_REALS),
    (REALS SIGNED_WEIGHTS("[$W,$K]", "1") "r# = MatMul(x#, k#)" FROM_REALS),
    (REALS SIGNED_WEIGHTS(
        "[$K,$W]", "0") "const c#: float32[$K]; n# = Reshape(a#, [-1,$W]);"
                        "m# = DequantizeLinear(n#, 0.02, z#); t# = Gemm(m#, k#, c#, transB=1)"),
    (TWO_REALS "n# = Transpose(y#, perm=[0,1,3,2]); m# = QuantizeLinear(n#, 0.03, v#);"
               "k# = DequantizeLinear(m#, 0.03, v#); r# = MatMul(x#, k#)" FROM_REALS),
    (TWO_REALS "e# = Add(x#, y#); r# = Relu(e#)" FROM_REALS),
    (REALS REAL_WEIGHTS("[$C,$H,$W]") "r# = Sub(k#, x#)" FROM_REALS),
    (REALS "e# = GlobalAveragePool(x#); m# = QuantizeLinear(e#, 0.01, v#);"
           "n# = DequantizeLinear(m#, 0.01, v#); r# = Mul(n#, x#)" FROM_REALS),
    (REALS "r# = MaxPool(x#, kernel_shape=[$D,3], pads=[0,$P,0,1], strides=[$D,$D], "
           "ceil_mode=1)" FROM_REALS),
    (TWO_REALS "r# = Concat(x#, y#, x#, axis=1)" FROM_REALS),
    (TWO_REALS "r# = Concat(y#, x#, axis=-1)" FROM_REALS),
    /* ONNX's operators on codes */
    (CODES WEIGHTS("[$K,$C,$D,$D]", "$V") BIAS(
        "$K") "q# = QLinearConv(a#, 0.02, z#, w#, 0.002, u#, 0.02, z#, c#, " WINDOW ")" FROM_CODES),
    (CODES WEIGHTS("[$C,1,3,$D]",
                   "$V") "q# = QLinearConv(a#, 0.02, z#, w#, 0.002, u#, 0.02, z#, group=$C, " WINDOW
                         ")" FROM_CODES),
    (CODES SIGNED_WEIGHTS(
        "[$W,$K]", "1") "q# = QLinearMatMul(a#, 0.02, z#, w#, [$L], u#, 0.02, z#)" FROM_CODES),
    (TWO_CODES "n# = Transpose(b#, perm=[0,1,3,2]);"
               "q# = QLinearMatMul(a#, 0.02, z#, n#, 0.03, v#, 0.1, z#)" FROM_CODES),
    (CODES WEIGHTS("[$K,$C,2,2]", "$V") "e# = ConvInteger(a#, w#, z#, u#); n# = Neg(e#);"
                                        "m# = Cast(n#, to=1); t# = Mul(m#, 0.0001)"),
    (WEIGHTS("[$W,$K]",
             "$V") "a#, s#, z# = DynamicQuantizeLinear($A); m# = Mul(s#, [$L]);"
                   "const c#: float32[$K]; e# = MatMulInteger(a#, w#, z#, u#); n# = Cast(e#, to=1);"
                   "h# = Mul(n#, m#); g# = Add(c#, h#); t# = Gelu(g#)"),
    (WEIGHTS(
        "[$C,1,3,3]",
        "$V") "a#, s#, z# = DynamicQuantizeLinear($A); m# = Mul(s#, 0.002);"
              "e# = ConvInteger(a#, w#, z#, u#, group=$C, pads=[1,1,1,1]); n# = Cast(e#, to=1);"
              "t# = Mul(m#, n#)"),
    (CODES "q# = MaxPool(a#, kernel_shape=[3,2], pads=[1,1,1,0])" FROM_CODES),
    (CODES "q# = Resize(a#, _, [1.0,1.0,$D.0,1.5], mode=\"linear\")" FROM_CODES),
    (CODES "q# = Resize(a#, _, [1.0,1.7,$D.0,1.0], mode=\"cubic\")" FROM_CODES),
    (CODES "q# = Resize(a#, _, [1.0,1.0,2.0,$D.0])" FROM_CODES),
    (TWO_CODES "q# = Concat(a#, b#, axis=1)" FROM_CODES),
    (TWO_CODES "q# = com.microsoft.QLinearAdd(a#, 0.02, z#, b#, 0.03, v#, 0.02, z#)" FROM_CODES),
    (TWO_CODES
     "q# = com.microsoft.QLinearConcat(0.02, z#, a#, 0.02, z#, b#, 0.03, v#, axis=1)" FROM_CODES),
    (WEIGHTS("[$W,$K]", "$V") "t# = com.microsoft.DynamicQuantizeMatMul($A, w#, 0.002, u#)"),
    /* TFLite's */
    (CODES WEIGHTS("[$K,$D,$D,$W]", "$Y") BIAS("$K") "q# = tflite.CONV_2D(a#, w#, c#, " STRIDES
                                                     ", dilation_w_factor=$D" LAYER),
    (CODES SIGNED_WEIGHTS("[$K,1,1,$W]", "0")
         BIAS("$K") "q# = tflite.CONV_2D(a#, w#, c#, activation=\"RELU_N1_TO_1\"" SCALED(
             "1,$K,0,1", "0.02,$L,0.02", "$Z,$O,$Z", "0,0,0,0")),
    (CODES WEIGHTS("[1,$D,$D,$W]", "$Y")
         BIAS("$W") "q# = tflite.DEPTHWISE_CONV_2D(a#, w#, c#, " STRIDES
                    ", dilation_h_factor=$D, dilation_w_factor=$D, activation=\"RELU\"" LAYER),
    (CODES WEIGHTS("[1,3,3,$K]", "$Y")
         BIAS("$K") "q# = tflite.DEPTHWISE_CONV_2D(a#, w#, c#, padding=\"VALID\"" LAYER),
    (CODES WEIGHTS("[$K,$D,4,$W]", "$Y") BIAS(
        "$K") "const s#: int32[4] = [$N,11,12,$K];"
              "q# = tflite.TRANSPOSE_CONV(s#, w#, a#, c#, output_type=\"$T\", " STRIDES SCALED(
                  "0,1,1,0,1", "0.002,0.02,0.02", "$Y,$Z,$Z", "0,0,0,0,0")),
    (CODES WEIGHTS("[$K,$W]", "$V")
         BIAS("$K") "q# = tflite.FULLY_CONNECTED(a#, w#, c#, keep_num_dims=1" SCALED(
             "1,1,0,1", "0.5,0.0078125,0.5", "$Z,$V,$Z", "0,0,0,0")),
    (TWO_CODES "q# = tflite.BATCH_MATMUL(a#, b#, adj_y=1" BINARY),
    (CODES "q# = tflite.AVERAGE_POOL_2D(a#, filter_height=$D, filter_width=4, " STRIDES KEPT),
    (CODES "q# = tflite.MAX_POOL_2D(a#, filter_height=$D, filter_width=2, "
           "activation=\"RELU_N1_TO_1\"" KEPT),
    (CODES "q# = tflite.MEAN(a#, [$D,2], keep_dims=1" WITH_LIST),
    (CODES "q# = tflite.RESIZE_BILINEAR(a#, [$K,7], half_pixel_centers=1" WITH_LIST),
    (CODES "q# = tflite.RESIZE_BILINEAR(a#, [5,$K], align_corners=1" WITH_LIST),
    (TWO_CODES "q# = tflite.ADD(a#, b#, activation=\"RELU\"" BINARY),
    (CODES WEIGHTS("[$W]", "$V") "q# = tflite.MUL(a#, w#" BINARY),
    (CODES "q# = tflite.HARD_SWISH(a#" UNARY),
    (TWO_CODES "q# = tflite.CONCATENATION(a#, b#, axis=-1" BINARY),
    ("const z#: $T[] = [$Z]; q# = tflite.QUANTIZE($A, output_type=\"$T\"" SCALED("0,1", "0.04",
                                                                                 "$Z", "0,0")),
};

#endif
