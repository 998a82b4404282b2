#!/usr/bin/env bash
# Operators, types and repaired files in the real interpreter.
# shellcheck source=../../support/lib.sh
source "$(dirname "$0")/../../support/lib.sh"

test_litert_agrees() {
    needs_peers
    expect 0 "$PYTHON" "$ROOT/tests/import/tflite/litert.py" "$BUILD/modelrepo"
}

run_tests
