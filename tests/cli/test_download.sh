#!/usr/bin/env bash
# Importing from addresses, against a loopback server.
# shellcheck source=../support/lib.sh
source "$(dirname "$0")/../support/lib.sh"

unset HF_TOKEN
export HF_TOKEN_PATH=no-token

# fetch STATUS SCRIPT ARGUMENTS...: imports, with SERVER in the arguments standing for the server.
fetch() {
    mkdir -p tmp
    # shellcheck disable=SC2016 # only the inner shell knows the port
    TMPDIR=$PWD/tmp expect "$1" serve www "$2" \
        bash -c 'modelrepo import "${@/SERVER/$SERVER}"' - "${@:3}"
    equal "$(ls -A tmp)" ''
}

publish() { install -D "$EXAMPLE" "www/$1"; }

test_a_download_that_breaks_off_is_imported_whole() {
    publish zoo/net.onnx
    fetch 0 'cut=100 drop' SERVER/zoo/net.onnx --sha256 "$(sha256sum <"$EXAMPLE" | cut -c1-64)"
    out_has 'net:1'
    expect 0 modelrepo export net -o out.onnx
    cmp out.onnx "$EXAMPLE"
}

test_a_hub_model_is_named_for_its_repository_and_the_token_is_not_stored() {
    publish owner/tiny/resolve/main/onnx/model.onnx
    HF_TOKEN=hf_made_up_for_this_test fetch 0 ok hf://owner/tiny/onnx/model.onnx
    out_has 'tiny:1'
    lacks models.db hf_made_up
}

test_failed_downloads_are_errors_that_store_nothing() {
    publish net.onnx
    expect 0 modelrepo import "$EXAMPLE"
    fetch 2 ok SERVER/absent.onnx
    err_has 'absent.onnx: the server answered HTTP 404'
    fetch 2 ok SERVER/net.onnx --sha256 "$(sha256sum </dev/null | cut -c1-64)"
    err_has 'SHA-256'
    truncate -s 500 www/net.onnx
    fetch 2 ok SERVER/net.onnx
    err_has 'truncated'
    sql_is 'SELECT count(*) FROM versions' 1
}

run_tests
