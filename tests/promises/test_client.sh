#!/usr/bin/env bash
# A program that was compiled against a release's header works with this library.
source "$(dirname "$0")/../support/lib.sh"
source "$(dirname "$0")/player.sh"

client_of() { echo "$ROOT/tests/promises/client-${1##*/}.c"; }

# client_works RELEASE
client_works() {
    local name
    mkdir "${1##*/}" && cd "${1##*/}" || exit
    copy_inputs "$1"
    cp "$1/modelrepo.h.txt" modelrepo.h
    cc -std=c11 -Wall -Wextra -Werror ${SANITIZE:+"-fsanitize=$SANITIZE" -fno-sanitize-recover=all} \
        -I. -o client "$(client_of "$1")" -L"$BUILD" -lmodelrepo
    expect 0 readelf --dynamic client
    out_has '[libmodelrepo.so.0]'
    LD_LIBRARY_PATH=$BUILD expect 0 ./client
    equal "$(cat "$OUT" "$ERR")" ''

    nm --dynamic --undefined-only client | awk '{ print $2 }' >>../called
    while read -r name; do
        grep -qx "$name" ../called || fail "no client calls $name"
    done < <(awk -F '[ (]' '/^MR_API/ { print $3 }' modelrepo.h)
}

test_a_client_of_each_released_header_works() {
    local release
    for release in $(releases); do
        client_works "$RELEASES/$release"
        cd ..
    done
    cmp 0.1.0/two_branch.onnx 0.1.0/exported.onnx
    expect 0 modelrepo verify two_branch --db 0.1.0/api.db --case given --outputs 0.1.0/y.npy
}

test_the_clients_still_compile_against_the_present_header() {
    cc -std=c11 -Wall -Wextra -Werror -fsyntax-only -I"$ROOT/include" "$ROOT"/tests/promises/client-*.c
}

run_tests
