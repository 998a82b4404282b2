#!/usr/bin/env bash
# The check of includes refuses each kind of slip, and accepts its neighbour.
source "$(dirname "$0")/../support/lib.sh"

# check STATUS FILE LINE: lints a tree of that one file.
check() {
    mkdir -p "$(dirname "$2")"
    echo "$3" >"$2"
    expect "$1" awk -f "$ROOT/tests/lint/layers.awk" "$ROOT/tests/lint/layers.txt" "$2"
}

test_includes_go_one_way() {
    check 0 engine/runtime/a.c '#include "engine/op/loops/walk.h"'
    check 1 engine/op/loops/a.c '#include "engine/runtime/session.h"'
    out_has 'engine/op/loops/a.c:1: engine/runtime/session.h is in a later layer'
    check 1 import/onnx/a.c '#include "import/model.h"'
    check 1 base/a.c '#  include <cli/cli.h>'
    check 1 base/a.c '#include "../cli/cli.h"'
    check 1 base/a.c '#include "tests/support/support.h"'
}

test_some_earlier_layers_are_barred() {
    check 0 repo/remote/a.c '#include "import/fetch/http.h"'
    check 1 repo/a.c '#include "import/fetch/http.h"'
    check 1 engine/graph/a.c '#include <sqlite3.h>'
    check 1 verify/emulate/a.c '#include "verify/hazards/region.h"'
    out_has 'must never include'
}

test_every_folder_is_listed() {
    check 1 verify/misc/a.c 'int a;'
    out_has 'not listed'
    check 1 engine/a.c 'int a;'
    check 0 tests/engine/test_a.c '#include "cli/cli.h"'
    check 1 tests/misc/test_a.c 'int a;'
    out_has 'mirrors no folder'
}

run_tests
