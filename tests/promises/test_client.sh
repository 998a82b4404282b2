#!/usr/bin/env bash
# A program that was compiled against a release's header works with this library.
source "$(dirname "$0")/../support/lib.sh"
source "$(dirname "$0")/player.sh"

CLIENT=$ROOT/tests/promises/client.c

# client_works HEADER INPUTS
client_works() {
    local name
    cd "$(mktemp -d -p "$PWD")" || exit
    cp -R "$2"/. .
    cp "$1" modelrepo.h
    cc -std=c11 -Wall -Wextra -Werror ${SANITIZE:+"-fsanitize=$SANITIZE" -fno-sanitize-recover=all} \
        -I. -o client "$CLIENT" -L"$BUILD" -lmodelrepo
    expect 0 readelf --dynamic client
    out_has '[libmodelrepo.so.0]'
    LD_LIBRARY_PATH=$BUILD expect 0 ./client
    equal "$(cat "$OUT" "$ERR")" ''
    cmp two_branch.onnx exported.onnx
    expect 0 modelrepo verify two_branch --db api.db --case given --outputs y.npy

    expect 0 nm --dynamic --undefined-only client
    while read -r name; do
        out_has "$name"
    done < <(awk -F '[ (]' '/^MR_API/ { print $3 }' modelrepo.h)
}

test_a_client_of_each_released_header_works() {
    local header
    for header in "$RELEASES"/*/modelrepo.h.txt; do
        client_works "$header" "${header%/*}/inputs"
    done
}

test_the_client_still_compiles_against_the_present_header() {
    cc -std=c11 -Wall -Wextra -Werror -fsyntax-only -I"$ROOT/include" "$CLIENT"
}

run_tests
