#!/usr/bin/env bash
# Quantised ONNX models: against ONNX Runtime, after a repair, and against a release's references.
# shellcheck source=../../../support/lib.sh
source "$(dirname "$0")/../../../support/lib.sh"

test_the_quantisers_own_operators_match_onnx_runtime() {
    needs_peers
    "$PYTHON" "$ROOT/tests/engine/ops/onnx/quantised_nodes.py" modelrepo
}

test_a_repair_keeps_the_bits_of_a_qdq_group() {
    mkmodel m.onnx 'input f: float32[9,300]; const w: int8[300,20]; a = QuantizeLinear(f, 0.007);
        x = DequantizeLinear(a, 0.007); r = Relu(x); k = DequantizeLinear(w, 0.013);
        y = MatMul(x, k); return y, r'
    echo '{"rules": [{"ops": ["MatMul"], "effect": "take", "input": 0},
                     {"ops": ["Relu"], "effect": "take"}]}' >t.json
    expect 0 modelrepo run m.onnx --unverified -o before.npz
    expect 0 modelrepo import m.onnx --target t.json --fix
    expect 0 modelrepo run m -o after.npz
    cmp before.npz after.npz
}

# The release recorded four layers of QDQ, whose sums it made in float32.
test_a_releases_qdq_reference_still_passes() {
    gzip -dc "$ROOT/tests/data/qdq-1.db.gz" >models.db
    expect 0 modelrepo verify --json
    json_is '[.cases[].max_error]' '[0]'
    expect 0 modelrepo verify --emulate
    expect 0 modelrepo record qdq --case new --seed 0
    expect 0 modelrepo verify --json
    json_is '[.cases[].max_error]' '[0,0]'
}

run_tests
