#!/usr/bin/env bash
# An export that is killed leaves the old model or the new one.
# shellcheck source=../../support/lib.sh
source "$(dirname "$0")/../../support/lib.sh"

sweep() {
    needs_peers
    strace -o /dev/null true || skip
    "$PYTHON" "$ROOT/tests/import/onnx/killed_export.py" "$@"
}

test_a_byte_exact_export() { sweep one m:1; }
test_a_byte_exact_export_of_several_data_files() { sweep several m:1; }
test_a_rewritten_export() { sweep one m:2; }

run_tests
