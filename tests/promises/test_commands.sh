#!/usr/bin/env bash
# What was written against a release's command line, views and target files keeps working.
source "$(dirname "$0")/../support/lib.sh"
source "$(dirname "$0")/player.sh"

plays_as_recorded() {
    local release recording
    for release in "$RELEASES"/*/recordings; do
        release=${release%/*}
        cd "$(mktemp -d -p "$PWD")" || exit
        transcript play "$release" "$1" >played.txt
        keeps "$release/recordings/$1.txt" played.txt
        for recording in "$RELEASES"/*/recordings/"added-to-${release##*/}/$1.txt"; do
            [[ ! -e $recording ]] || keeps "$recording" played.txt
        done
    done
}

test_released_commands_keep_their_exit_codes_and_json() {
    plays_as_recorded commands
}

test_commands_that_need_a_flawed_runtime_keep_their_json() {
    command -v standin >/dev/null || skip
    plays_as_recorded probe
}

run_tests
