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

test_quantised_operators_without_a_kernel_are_refused() {
    local op type quant='quant { scale: 0.01 zero_point: 0 }'
    for op in 'Sin INT8' 'Gelu INT16' 'HardSwish INT16'; do
        type=${op#* }
        echo "operand { name: 'x' type: $type $quant } operand { name: 'y' type: $type $quant }
              operation { type: '${op% *}' input: 'x' output: 'y' } input: 'x' output: 'y'" >m.recipe
        expect 2 modelrepo run m.recipe
        err_has ': quantised'
    done
}

run_tests
