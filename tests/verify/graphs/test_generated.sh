#!/usr/bin/env bash
# Generated graphs are valid ONNX, and ONNX Runtime computes for them what the engine does.
source "$(dirname "$0")/../../support/lib.sh"

test_onnx_accepts_generated_graphs_and_its_runtime_agrees() {
    needs_peers
    draw_graphs . patterns 0 600 "${STEP:-13}"
    draw_graphs . random 0 "${GRAPHS:-200}"
    draw_graphs . plain 0 "${GRAPHS:-30}"
    expect 0 "$PYTHON" "$ROOT/tests/verify/graphs/against_onnx.py" ./*-*
}

test_a_seed_gives_the_same_graphs_again() {
    draw_graphs a random 0 20
    draw_graphs b random 0 20
    diff -r a b
    expect 1 cmp a/random-6/model.onnx a/random-13/model.onnx
}

run_tests
