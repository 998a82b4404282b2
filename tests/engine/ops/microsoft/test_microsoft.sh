#!/usr/bin/env bash
# The operators that ONNX Runtime's tools write.
# shellcheck source=../../../support/lib.sh
source "$(dirname "$0")/../../../support/lib.sh"

test_they_compute_what_onnx_runtime_does() {
    needs_peers
    "$PYTHON" "$ROOT/tests/engine/ops/microsoft/against_ort.py"
}

refuses() {
    mkmodel m.onnx "input x: float32[1,2,4]; const w: float32[4,12]; const g: float32[4];
        const k: float32[2,2,1]; const b: uint8[1,1,8]; $1; return y"
    expect 2 modelrepo run m.onnx
    err_has "$2"
}

test_what_is_lacking_is_refused_by_name() {
    refuses 'y = com.microsoft.Attention(x, w, num_heads=2, do_rotary=1)' do_rotary
    refuses 'y = com.microsoft.Attention(x, w, _, _, _, _, [1], num_heads=2)' past_sequence_length
    refuses 'y = com.microsoft.Attention(x, w, num_heads=3)' num_heads=3
    refuses 'y = com.microsoft.FusedConv(x, k, activation="Mish")' Mish
    refuses 'z, y = com.microsoft.SkipLayerNormalization(x, x, g)' mean
    refuses 'y = com.microsoft.MatMulNBits(x, b, g, _, [0], K=4, N=1, block_size=16)' g_idx
}

run_tests
