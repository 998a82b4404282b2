#!/usr/bin/env bash
# The newest opsets and types, an opset that is newer still, and references that ONNX's corrections
# have shown to be wrong.
# shellcheck source=../../../support/lib.sh
source "$(dirname "$0")/../../../support/lib.sh"

CLEAN='input x: float32[2,2]; m = MatMul(x, x); r = Relu(m); y = Sigmoid(r); return y'
HAZARD='input x: float32[4]; t = Neg(x); r = Relu(t); y = Sub(r, t); return y'

test_the_newest_opset_is_checked_repaired_and_run() {
    mkmodel clean.onnx "opset 29; $CLEAN"
    mkmodel hazard.onnx "opset 29; $HAZARD"
    expect 0 modelrepo check clean.onnx
    out_lacks opset
    expect 1 modelrepo check hazard.onnx
    expect 0 modelrepo import hazard.onnx --fix --record
    expect 0 modelrepo verify
}

test_a_later_opset_is_analysed_with_a_notice_and_not_run() {
    mkmodel clean.onnx "opset 30; $CLEAN"
    mkmodel hazard.onnx "opset 30; $HAZARD"
    expect 0 modelrepo check clean.onnx
    out_has 'not checked: what opset 30 has changed since opset 29'
    expect 1 modelrepo check hazard.onnx
    expect 0 modelrepo import hazard.onnx --fix
    expect 0 modelrepo check hazard
    out_has 'not checked: what opset 30'
    expect 2 modelrepo record hazard
    err_has 'opset 30 (the newest known is 29)'
    sql_is 'SELECT count(*) FROM cases' 0
}

test_an_optional_holds_a_packed_type() {
    mkmodel m.onnx 'opset 28; input x: float32[3]; c = Cast(x, to=28); o = Optional(c);
        e = OptionalGetElement(o); y = Cast(e, to=1); return y'
    mkmodel plain.onnx 'opset 28; input x: float32[3]; c = Cast(x, to=28); y = Cast(c, to=1); return y'
    expect 0 modelrepo import plain.onnx --name m --record
    expect 0 modelrepo import m.onnx
    expect 0 modelrepo verify m:2
}

# The runtime joins a batch into one matrix where it can, which a transposition rules out.
test_gemm_transposes_each_matrix_of_a_batch() {
    local start='opset 29; input a: float32[3,2,2]; const b: float32[2,3]'
    mkmodel gemm.onnx "$start; y = Gemm(a, b, transA=1); return y"
    mkmodel steps.onnx "$start; t = Transpose(a, perm=[0,2,1]); y = MatMul(t, b); return y"
    expect 0 modelrepo import steps.onnx --name m --record
    expect 0 modelrepo import gemm.onnx --name m
    expect 0 modelrepo verify m:2
}

# The release recorded these with no tolerance. Each operator has a model whose reference was wrong,
# and one, named *_right, that the correction does not touch.
test_a_wrong_reference_of_the_release_is_explained() {
    gzip -dc "$ROOT/tests/data/numerics-1.db.gz" >models.db
    local name
    for name in Resize Attention MaxUnpool; do
        expect 0 modelrepo verify "${name}_right"
        equal "$(cat "$ERR")" ''
        expect 1 modelrepo verify "$name"
        out_has 'the reference may be wrong: the engine recorded it with numerics version 1'
        out_has "numerics version 2 corrected $name for"
        expect 1 modelrepo verify "$name" --json
        json_is '.cases[0].reference_doubt | contains("corrected")' true
        expect 0 bash -c "$(jq -r '.cases[0].reference_doubt | sub("(?s).*inputs: "; "")' "$OUT")"
    done
    expect 0 modelrepo verify
}

# The release recorded a LogSoftmax near 0 as the case "it's exact", with no tolerance.
test_a_change_of_rounding_is_named() {
    gzip -dc "$ROOT/tests/data/rounding-1.db.gz" >'old store.db'
    expect 1 modelrepo verify --db 'old store.db'
    out_has "the engine's rounding has changed"
    out_lacks 'may be wrong'
    expect 0 bash -c "$(sed -n 's/.*keep its inputs: //p' "$OUT")"
    expect 0 modelrepo verify --db 'old store.db'
}

test_a_copy_of_float6_is_valid_onnx() {
    needs_peers
    mkmodel m.onnx 'opset 29; input x: float32[4]; t = Cast(x, to=27); y = com.example.Op(t)
                    declare y: float6_e2m3fn[4]; declare t: float6_e2m3fn[4]; return y, t'
    echo '{"rules": [{"ops": ["com.example.Op"], "effect": "take"}]}' >t.json
    expect 0 modelrepo import m.onnx --target t.json --fix
    out_has '1 copy'
    expect 0 modelrepo export m -o fixed.onnx
    "$PYTHON" -c 'import onnx; onnx.checker.check_model("fixed.onnx", full_check=True)'
}

test_float6_survives_the_store_export_and_tensor_files() {
    needs_peers
    "$PYTHON" - <<'PYTHON'
import ml_dtypes, numpy as np, onnx
from onnx import helper as h, numpy_helper as nh, TensorProto as T
a = np.arange(63, dtype=np.uint8).view(ml_dtypes.float6_e2m3fn)
b = np.arange(1, 64, dtype=np.uint8).view(ml_dtypes.float6_e3m2fn)
nodes = [h.make_node("Cast", [n], [n + "32"], to=T.FLOAT) for n in "abx"]
nodes += [h.make_node("Sum", ["a32", "b32", "x32"], ["sum"]),
          h.make_node("Cast", ["sum"], ["y"], to=T.FLOAT6E3M2)]
info = h.make_tensor_value_info
onnx.save(h.make_model(h.make_graph(
    nodes, "g", [info("x", T.FLOAT6E2M3, [63])], [info("y", T.FLOAT6E3M2, [63])],
    [nh.from_array(a, "a"), h.make_tensor("b", T.FLOAT6E3M2, [63], b)])), "m.onnx")
np.savez("x.npz", x=a[::-1])
np.savez("y.npz", y=sum(v.astype("f4") for v in (a, b, a[::-1])).astype(b.dtype))
PYTHON
    expect 0 modelrepo import m.onnx
    expect 0 modelrepo record m --inputs x.npz --outputs y.npz
    expect 0 modelrepo verify m
    expect 0 modelrepo export m -o out.onnx
    expect 0 modelrepo run out.onnx --inputs x.npz --output got.npz
    expect 0 modelrepo run out.onnx --inputs x.npz --output got/
    "$PYTHON" - <<'PYTHON'
import numpy as np, onnx
from onnx.numpy_helper import to_array
onnx.checker.check_model("out.onnx", full_check=True)
before, after = ({t.name: to_array(t).tobytes() for t in onnx.load(f).graph.initializer}
                 for f in ("m.onnx", "out.onnx"))
assert before == after
want = np.load("y.npz")["y"].tobytes()
assert np.load("got.npz")["y"].tobytes() == want
assert to_array(onnx.load_tensor("got/output_0.pb")).tobytes() == want
PYTHON
}

run_tests
