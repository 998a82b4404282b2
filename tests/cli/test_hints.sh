#!/usr/bin/env bash
# Printed commands are pasted into a shell, and pages are given to an XML parser.
# shellcheck source=../support/lib.sh
source "$(dirname "$0")/../support/lib.sh"

# shellcheck disable=SC2016 # nothing here is meant to expand
NAMES=('a b (1)' "it's" '$(touch ran)' '`touch ran`;"x"\ *!#' '-dash' '--json' 'é'$'\xef\xbf\xbf')
UNPRINTABLE=($'new\nline' $'\e[31m\'$(touch ran)\'\\x41\xff')

# pasted STATUS: runs the command that ends a line of the last output, which must be printable.
pasted() {
    local line
    line=$(cat "$OUT" "$ERR" | sed -n 's/^.*: modelrepo /modelrepo /p' | tail -1)
    [[ -n $line ]] || fail "no command in: $(cat "$OUT" "$ERR")"
    expect "$1" bash -c "$line"
    [[ ! -e ran ]] || fail "$line ran a part of a name"
}

test_the_repair_of_a_file_can_be_pasted() {
    local name
    for name in "${NAMES[@]}" "${UNPRINTABLE[@]}"; do
        cp -- "$EXAMPLE" "$name.onnx"
        modelrepo target show inplace --json >"$name.json"
        expect 1 modelrepo check --target "$name.json" --db "$name.db" -- "$name.onnx"
        pasted 0
        expect 0 modelrepo check --db "$name.db"
    done
    [[ ! -e models.db ]]
}

test_hints_on_stored_models_can_be_pasted() {
    local name
    for name in "${NAMES[@]}"; do
        local db=(--db "$name.db")
        modelrepo import "$EXAMPLE" --name "$name" --target none "${db[@]}"
        expect 1 modelrepo run --target inplace "${db[@]}" -- "$name"
        pasted 0
        out_has 'copy'
        expect 2 modelrepo show "${db[@]}" -- "$name:9"
        pasted 0
        expect 2 modelrepo verify --case "$name" "${db[@]}" -- "$name"
        pasted 0
        expect 0 modelrepo verify --case "$name" "${db[@]}" -- "$name"
        modelrepo tag "${db[@]}" -- "$name@a b" "$name:2"
        expect 2 modelrepo rm "${db[@]}" -- "$name:2"
        pasted 0
        expect 0 modelrepo rm "${db[@]}" -- "$name:2"
        pasted 0
    done
}

test_a_hint_carries_the_store_of_the_environment_and_the_bindings() {
    mkmodel m.onnx 'input x: float32[n,4]; t = Neg(x); r = Relu(t); y = Add(r, t); return y'
    MODELREPO_DB=other.db expect 1 modelrepo check m.onnx --dim n=3
    pasted 0
    expect 0 modelrepo show m --db other.db
    out_has '[3,4]'
    modelrepo import m.onnx
    expect 1 modelrepo check m --shape x=5,4
    out_lacks --db
    pasted 0
    expect 0 modelrepo run m
    out_has '[5,4]'
    expect 0 modelrepo fsck
}

test_pages_are_well_formed_whatever_the_names() {
    { command -v dot && command -v xmllint; } >/dev/null || skip
    local name=$'<a&b "c\\">]]>\xef\xbf\xbf\xef\xbf\xbe' file
    file=$name$'\x01\xff\xc2\x85.onnx'
    cp "$EXAMPLE" "$file"
    modelrepo show "$file" --dot | dot -Tsvg | xmllint --nonet --noout -
    modelrepo import "$file" --name "$name" --fix
    modelrepo record "$name" --case "$name"
    expect 1 modelrepo verify --target inplace --emulate "$name:1" --junit j.xml
    xmllint --noout j.xml
    modelrepo report "$file" "$name:1" -o r.html
    sed -n '/<svg/,/<\/svg>/p' r.html >pictures
    has pictures '<text'
    iconv -f UTF-8 -t UTF-8 r.html >/dev/null
    lacks r.html '<a&b'
    lacks r.html $'\xef\xbf\xbf'
    lacks r.html $'\x01'
    expect 1 modelrepo check "$file" --sarif s.json
    iconv -f UTF-8 -t UTF-8 s.json | jq -e '.runs[0].results[0]'
}

run_tests
