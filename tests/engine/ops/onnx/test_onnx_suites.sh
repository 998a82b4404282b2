#!/usr/bin/env bash
# ONNX's own tests: no wrong answer, no crash, and no fewer passes than are documented.
# shellcheck source=../../../support/lib.sh
source "$(dirname "$0")/../../../support/lib.sh"

here=$ROOT/tests/engine/ops/onnx
conformance=$BUILD/tests/engine/ops/onnx/conformance
data=${ONNX_TESTDATA:-/usr/share/libonnx-testdata/data}

suite_passes() {
    [[ -d $data/$1 ]] || skip
    "$here/suite.sh" "$conformance" "$data/$1" >&2 || exit
}

test_node_tests() { suite_passes node; }
test_pytorch_converted() { suite_passes pytorch-converted; }
test_pytorch_operator() { suite_passes pytorch-operator; }
test_simple_models() { suite_passes simple; }

test_the_newest_node_tests() {
    needs_peers
    "$PYTHON" "$here/write_node_tests.py" node
    expect 0 "$here/suite.sh" "$conformance" node
    expect 0 env NODE_TESTS=node "$BUILD/tests/engine/ops/onnx/test_mutated_nodes"
}

test_the_driver_tells_wrong_answers_from_refusals() {
    [[ -d $data/node ]] || skip
    cp -r "$data"/node/test_{abs,neg,strnormalizer_nostopwords_nochangecase} .
    expect 0 "$conformance" . 2
    expect 1 "$conformance" . 3
    cp test_neg/test_data_set_0/output_0.pb test_abs/test_data_set_0/
    expect 1 "$conformance" . 0
    out_has '1 of 3 passed, 1 refused, 0 left out, 1 wrong, 0 crashed'
    echo '1.12,1.17 test_* a reason' >faulty.txt
    expect 0 "$conformance" . 1 faulty.txt 1.17
    out_has '1 of 3 passed, 1 refused, 1 left out, 0 wrong'
    expect 1 "$conformance" . 1 faulty.txt 1.24
}

test_the_operator_table_is_current() {
    operator_table <"$ROOT/docs/operators.md" >fresh.md
    diff "$ROOT/docs/operators.md" fresh.md || fail "run 'make operator-table'"
}

run_tests
