#!/usr/bin/env bash
# What was written against a release's command line, views and target files keeps working.
source "$(dirname "$0")/../support/lib.sh"
source "$(dirname "$0")/player.sh"

plays_as_recorded() {
    local release
    for release in "$RELEASES"/*/recordings; do
        release=${release%/*}
        cd "$(mktemp -d -p "$PWD")" || exit
        transcript play "$release" "$1" >played.txt
        keeps "$release/recordings/$1.txt" played.txt
    done
}

test_released_commands_keep_their_exit_codes_and_json() {
    plays_as_recorded commands
}

test_target_probe_keeps_its_json() {
    command -v standin >/dev/null || skip
    plays_as_recorded probe
}

run_tests
