#!/usr/bin/env bash
# An export that is killed leaves the old model or the new one.
# shellcheck source=../../support/lib.sh
source "$(dirname "$0")/../../support/lib.sh"

sweep() {
    needs_peers
    strace -o /dev/null true || skip
    "$PYTHON" "$ROOT/tests/import/onnx/killed_export.py" "$@"
}

# These kill it at every call that changes a folder, and are run by make test-killed-export.
long_sweep() {
    [[ -n ${LONG_SWEEPS:-} ]] || inapplicable
    sweep "$@"
}

test_kills_at_writes_and_renames() { sweep m:1 --short; }
test_a_byte_exact_export() { long_sweep m:1; }
test_a_byte_exact_export_of_several_data_files() { long_sweep m:1 --several; }
test_a_rewritten_export() { long_sweep m:2; }

test_a_file_system_without_unnamed_files() {
    [[ -n ${LONG_SWEEPS:-} ]] || inapplicable
    unshare -rm true || skip
    sweep m:1 --named
}

run_tests
