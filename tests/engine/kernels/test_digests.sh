#!/bin/bash
# Every instruction set gives the pinned bits. DIGESTS is the command to ask, if not this build's.
# shellcheck source=../../support/lib.sh
source "$(dirname "$0")/../../support/lib.sh"

test_every_instruction_set_gives_the_pinned_digests() {
    local pinned=$ROOT/tests/engine/kernels/digests.txt command sets isa
    read -ra command <<<"${DIGESTS:-digests}"
    sets=$("${command[@]}" --sets)
    [[ ${sets//$'\n'/ } == *"${NEEDED_ISA:-scalar}"* ]] || fail "only these sets are there: $sets"
    for isa in $sets; do
        MODELREPO_ISA=$isa "${command[@]}" <"$pinned" >got.txt
        diff "$pinned" got.txt || fail "$isa gives other bits"
    done
}

test_emulated_sets_give_the_same_bits_on_random_quantised_networks() {
    local command isa
    read -ra command <<<"${DIGESTS:-digests}"
    digests --random "${RANDOM_NETWORKS:-5}" >expected.txt
    for isa in ${NEEDED_ISA:-scalar}; do
        MODELREPO_ISA=$isa "${command[@]}" --random "${RANDOM_NETWORKS:-5}" >got.txt
        diff expected.txt got.txt || fail "$isa gives other bits"
    done
}

run_tests
