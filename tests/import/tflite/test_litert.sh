#!/usr/bin/env bash
# Operators, types and repaired files in the real interpreter.
# shellcheck source=../../support/lib.sh
source "$(dirname "$0")/../../support/lib.sh"

test_litert_agrees() {
    needs_peers
    expect 0 "$PYTHON" "$ROOT/tests/import/tflite/litert.py" "$BUILD/modelrepo"
}

test_drawn_operators_equal_the_reference_kernels() {
    needs_peers
    expect 0 "$PYTHON" "$ROOT/tests/import/tflite/drawn.py" "$BUILD/modelrepo" 1 12
}

run_tests
