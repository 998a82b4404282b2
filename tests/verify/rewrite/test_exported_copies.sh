#!/usr/bin/env bash
# The copies that export writes, in real runtimes and after real optimisers.
# shellcheck source=../../support/lib.sh
source "$(dirname "$0")/../../support/lib.sh"

against() { "$PYTHON" "$ROOT/tests/verify/rewrite/against_optimisers.py" "$1"; }

test_optimisers_remove_only_the_spellings_that_the_docs_name() {
    needs_peers
    against optimisers
}

test_lasting_spellings_copy_every_type_and_shape_in_every_opset() {
    needs_peers
    against bits
}

test_a_stale_declaration_changes_no_result() {
    needs_peers
    against declarations
}

test_litert_runs_a_copy_spelled_as_maximum() {
    needs_peers
    modelrepo target show tflite --json | jq '.name = "max" | .copy = "Max"' >max.json
    for type in f32 i32; do
        expect 0 modelrepo import "$ROOT/tests/data/tflite/view_chain_$type.tflite" --name m \
            --target max.json --fix
        expect 0 modelrepo export m -o fixed.tflite
        expect 0 modelrepo show fixed.tflite
        out_has MAXIMUM
        against litert
    done
}

run_tests
