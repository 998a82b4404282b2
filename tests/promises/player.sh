# shellcheck shell=bash
# Plays a release's scripts and compares what they show with its recordings.
#
# A transcript has a heading for each command, and an indented line for each fact about it. A later
# program may show more facts than were recorded, but never fewer.

shopt -s extglob
export RELEASES=$ROOT/tests/data/released

# The version of each release, the oldest first.
releases() { (cd "$RELEASES" && printf '%s\n' * | sort -V); }

# What scripts call. Each of these keeps what it sees in the folder $STEPS.

step() {
    STEP=$STEPS/$((++STEP_COUNT + 1000))
    echo "${*//$'\n'*( )/ }" >"$STEP.facts"
}

# plain ARGUMENT...: the exit status of modelrepo.
plain() {
    local status=0
    step modelrepo "$@"
    modelrepo "$@" >"$STEP.out" 2>"$STEP.err" || status=$?
    echo "  exit $status" >>"$STEP.facts"
}

# json ARGUMENT...: the same under --json, and the path and type of everything that is printed.
json() {
    plain "$@" --json
    JSON_FILES+=("$STEP.out")
}

# value FILTER: what jq makes of the last command's output.
value() {
    local found
    found=$(jq -c "$1" "$STEP.out" 2>&1) || true
    echo "  $1 is $found" >>"$STEP.facts"
}

# shows COMMAND...: the exit status of any command, and each line that it prints.
shows() {
    local status=0 line
    step "$@"
    "$@" >"$STEP.out" 2>"$STEP.err" || status=$?
    {
        echo "  exit $status"
        while IFS= read -r line; do echo "  > $line"; done <"$STEP.out"
    } >>"$STEP.facts"
}

# rows QUERY: the rows that modelrepo gives, and their number.
rows() { shows modelrepo sql --csv "SELECT *, count(*) OVER () AS row_count FROM ($1)"; }

VIEWS=(versions tags nodes attributes tensors edges hazards hazards_by_target unchecked notes cases
    results)

# view_columns STORE [VIEW...]: the columns of those public views, or of all, with their places, from
# the stock shell.
view_columns() {
    local view views=("${@:2}")
    ((${#views[@]})) || views=("${VIEWS[@]}")
    for view in "${views[@]}"; do
        echo "SELECT '$view', cid, name FROM pragma_table_info('$view');"
        echo "SELECT '$view can be read' FROM (SELECT count(*) FROM (SELECT * FROM $view));"
    done | sqlite3 -bail -readonly "$1"
}

# transcript COMMAND...: runs a command that calls the above, and prints the facts.
transcript() {
    local STEPS STEP STEP_COUNT=0 JSON_FILES=() file fact
    STEPS=$(mktemp -d "$PWD/steps.XXXXXX")
    "$@" >&2 </dev/null
    # One jq for all files, since starting it takes longer than most commands.
    jq -r 'path(..) as $path
        | "\(input_filename)\t.\($path | map(if type == "number" then "[]" else . end) | join("."))"
        + ": \(getpath($path) | type)"' "${JSON_FILES[@]}" </dev/null | LC_ALL=C sort -u |
        while IFS=$'\t' read -r file fact; do echo "  $fact" >>"${file%.out}.facts"; done
    cat "$STEPS"/*.facts
}

# copy_inputs RELEASE: puts its inputs, and those of the releases before it, in the current folder.
copy_inputs() {
    local release
    for release in $(releases); do
        cp -R "$RELEASES/$release"/inputs/. .
        [[ $release != "${1##*/}" ]] || break
    done
}

# play RELEASE NAME: runs one of a release's scripts in the current folder, beside its inputs.
play() {
    copy_inputs "$1"
    # shellcheck source=/dev/null
    source "$1/scripts/$2.sh"
}

# contents: all that the store holds, as far as a user can see it. It changes nothing but results.
contents() {
    local ref
    rows 'SELECT model, version, latest, digest, parent, format, target, created_at, made_by,
        bindings, extracted_from FROM versions'
    rows 'SELECT model, tag, version FROM tags'
    rows 'SELECT model, name, version, producer, recorded_at, numerics, rtol, atol, layers, digest
        FROM cases'
    rows 'SELECT model, name, digest, tolerance, precision, output_tolerances, samples, state,
        stepped, signature FROM cases'
    rows 'SELECT model, version, case_name, runner, passed, case_digest FROM results'
    rows 'SELECT model, version, case_name, override, verdict, round(noise_ratio) AS ratio,
        wrong_sample, culprit, doubtful FROM results'
    rows 'SELECT model, version, target, kind, position, tensor, victim, certain FROM hazards'
    rows 'SELECT DISTINCT model, version, target, kind FROM hazards_by_target'
    rows 'SELECT model, version, target, kind, hazards FROM unchecked'
    rows 'SELECT model, version, count(*) AS nodes FROM nodes GROUP BY model, version'
    shows target_names
    plain fsck
    # A repaired .pt2 cannot be written.
    for ref in $(modelrepo sql --csv "SELECT model || ':' || version FROM versions
        WHERE format <> 'pt2' OR parent IS NULL ORDER BY 1" | tail -n +2 | tr -d '\r'); do
        shows exported_sha256 "$ref"
    done
    json verify
    value '[.passed, .failed]'
}

exported_sha256() { modelrepo export "$1" -o exported >&2 && sha256sum <exported; }
target_names() { modelrepo target list --json | jq -r '.targets[].name'; }

# saved_store NAME: unpacks NAME.db.gz, wherever among the tests that is kept.
saved_store() { gzip -dc "$(find "$ROOT/tests" -name "$1.db.gz")"; }

# keeps RECORDING TRANSCRIPT: fails, naming them, if recorded facts are missing.
keeps() {
    [[ -s $1 && -s $2 ]] || fail "$1 or its transcript is empty"
    awk 'FNR == 1 { file++ }
        !/^  / { heading = $0; turn = ++turns[file, heading] }
        file == 1 { shown[heading, turn, $0]; next }
        !((heading, turn, $0) in shown) { print heading ": lost" $0; lost = 1 }
        END { exit lost }' "$2" "$1" || fail "the program no longer does what $1 records"
}
