#!/usr/bin/env bash
# Records what a released program does. usage: BUILD=DIR record.sh VERSION
#
# DIR is a build of the release, with its test programs. Run this once for each release, after
# copying inputs/ and scripts/ from the last release's folder to tests/data/released/VERSION, and
# adding to them what is new. Use only inputs whose verdicts are right. Copy the release's header
# there as modelrepo.h.txt, and add its new functions to client.c under a test for their presence.
#
# An earlier release's folder stays as it is, except where it records a wrong result.
source "$(dirname "$0")/../support/lib.sh"
source "$(dirname "$0")/player.sh"
set -euo pipefail

version=${1:?usage: BUILD=DIR record.sh VERSION}
release=$RELEASES/$version
recordings=$release/recordings
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
fresh_folder() { cd "$(mktemp -d -p "$scratch")"; }
mkdir -p "$recordings/stores"

for script in commands probe; do
    fresh_folder
    transcript play "$release" "$script" >"$recordings/$script.txt"
done

for command in $(modelrepo --help | awk '/^  [a-z]+  / && $1 != "modelrepo" { print $1 }'); do
    played=$(grep -h "^modelrepo $command " "$recordings"/{commands,probe}.txt) ||
        fail "no script plays $command"
    for option in $(modelrepo "$command" --help | grep -E '^  (-., |    )--' | cut -c 1-26 |
        grep -oE -- '--?[a-z][a-z0-9-]*' | grep -vxE -- '--db|-h|--help'); do
        [[ ${played//$'\n'/ }' ' == *" $option "* ]] || fail "no script plays $command $option"
    done
done

fresh_folder
play "$release" fill >/dev/null
gzip -9n <models.db >"$release/store-$version.db.gz"
modelrepo push remote
tar --sort=name --owner=0 --group=0 --numeric-owner --mtime=@0 -c remote |
    gzip -9n >"$release/remote.tar.gz"

for store in "store-$version" "format-$(sqlite3 models.db 'PRAGMA user_version')"; do
    fresh_folder
    saved_store "$store" >models.db
    transcript contents >"$recordings/stores/$store.txt"
done

fresh_folder
tar -xzf "$release/remote.tar.gz"
modelrepo pull remote
transcript contents >"$recordings/remote.txt"
