#!/usr/bin/env bash
# Records what a released program does. usage: BUILD=DIR record.sh VERSION
#
# DIR is a build of the release, with its test programs. Run this once for each release, after
# writing what is new in it, since earlier releases go on guarding the rest:
#
#   tests/data/released/VERSION/scripts/  commands.sh, probe.sh (which may use standin) and fill.sh
#   tests/data/released/VERSION/inputs/   what they need besides the inputs of earlier releases
#   tests/promises/client-VERSION.c       calls of the new functions
#
# It also records the JSON keys that earlier releases' scripts have gained. Read what it writes: each
# result must be right, and the same on every machine. An earlier release's folder stays as it is,
# except where it records a wrong result.
source "$(dirname "$0")/../support/lib.sh"
source "$(dirname "$0")/player.sh"
set -euo pipefail

version=${1:?usage: BUILD=DIR record.sh VERSION}
release=$RELEASES/$version
recordings=$release/recordings
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
fresh_folder() { cd "$(mktemp -d -p "$scratch")"; }
[[ $(modelrepo --version) == "modelrepo $version" ]] || fail "$BUILD is no build of $version"
mkdir -p "$recordings/stores"
cp "$ROOT/include/modelrepo.h" "$release/modelrepo.h.txt"

# new_keys RECORDING...: keeps a transcript's headings, and the JSON keys that those recordings lack.
new_keys() {
    awk '!/^  / { heading = $0; turn = ++turns[FILENAME, heading] }
        FILENAME != "-" { known[heading, turn, $0]; next }
        !/^  / ? / --json$/ : /^  \.[^ ]*: [a-z]+$/ && !((heading, turn, $0) in known)' "$@" -
}

shopt -s nullglob
rm -rf "$recordings"/added-to-*
for script in commands probe; do
    fresh_folder
    (transcript play "$release" "$script") >"$recordings/$script.txt"
    for earlier in $(releases | grep -vxF "$version"); do
        fresh_folder
        (transcript play "$RELEASES/$earlier" "$script") |
            new_keys "$RELEASES/$earlier/recordings/$script.txt" \
                "$RELEASES"/*/recordings/"added-to-$earlier/$script.txt" >keys
        install -D -m 644 keys "$recordings/added-to-$earlier/$script.txt"
    done
done

for command in $(modelrepo --help | awk '/^  [a-z]+  / && $1 != "modelrepo" { print $1 }'); do
    played=$(grep -h "^modelrepo $command " "$RELEASES"/*/recordings/{commands,probe}.txt) ||
        fail "no script plays $command"
    for option in $(modelrepo "$command" --help | grep -E '^  (-., |    )--' | cut -c 1-26 |
        grep -oE -- '--?[a-z][a-z0-9-]*' | grep -vxE -- '--db|-h|--help'); do
        [[ ${played//$'\n'/ }' ' == *" $option "* ]] || fail "no script plays $command $option"
    done
done

# The program must know each released target again, in order to correct it later.
fresh_folder
for target in $(target_names); do
    modelrepo import "$EXAMPLE" --target "$target" >/dev/null 2>&1
    digest=$(sqlite3 models.db "SELECT definition FROM target WHERE name = '$target'" |
        head -c -1 | sha256sum)
    grep -q "${digest%% *}" "$ROOT/verify/hazards/corrected.c" ||
        echo "    \"${digest%% *}\", /* $version $target */"
done >unknown
[[ ! -s unknown ]] || fail "add to verify/hazards/corrected.c, and build again:"$'\n'"$(cat unknown)"

view_columns models.db | while read -r column; do
    grep -qxF "  > $column" "$RELEASES"/*/recordings/commands.txt || fail "no script shows $column"
done

fresh_folder
play "$release" fill >/dev/null
gzip -9n <models.db >"$release/store-$version.db.gz"
modelrepo push remote
tar --sort=name --owner=0 --group=0 --numeric-owner --mtime=@0 -c remote |
    gzip -9n >"$release/remote.tar.gz"

stores=("store-$version")
format=format-$(sqlite3 models.db 'PRAGMA user_version')
[[ -e $ROOT/tests/data/stores/$format.db.gz ]] || "$ROOT/tests/data/stores/save.sh" modelrepo >/dev/null
# The first release of a format records its saved store.
first=$(find "$RELEASES" -name "$format.txt")
[[ -n $first && $first != "$release"/* ]] || stores+=("$format")
for store in "${stores[@]}"; do
    fresh_folder
    saved_store "$store" >models.db
    transcript contents >"$recordings/stores/$store.txt"
done

fresh_folder
tar -xzf "$release/remote.tar.gz"
modelrepo pull remote
transcript contents >"$recordings/remote.txt"
