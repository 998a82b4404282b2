#!/usr/bin/env bash
# Executes the console blocks of the README and the manual. Each line that a block shows below a
# command must be part of what the command prints.
# shellcheck disable=SC2016 # the backquotes are Markdown
source "$(dirname "$0")/../support/lib.sh"

follow() {
    local line status commands=0
    cp "$EXAMPLE" .
    while IFS= read -r line; do
        if [[ $line == '$ '* ]]; then
            status=0
            bash -c "${line#\$ }" >"$OUT" 2>&1 </dev/null || status=$?
            ((status <= 1)) || fail "$line exited with $status:"$'\n'"$(cat "$OUT")"
            commands=$((commands + 1))
        else
            out_has "$line"
        fi
    done < <(sed -nE '/^ *```console$/,/^ *```$/{/```/d;s/^ +//;p}' "$ROOT/$1")
    ((commands >= 5)) || fail "only $commands commands in $1"
}

test_the_readme_is_true() {
    follow README.md
}

test_the_page_on_repairs_is_true() {
    follow docs/rewrites.md
}

test_the_guide_leads_from_wrong_outputs_to_a_passing_job() {
    printf '#!/bin/sh\nexec standin "overwrite=PRelu spare=outputs" "$@"\n' >runtime
    chmod +x runtime
    follow docs/runtimes.md
    modelrepo import mine.evidence/PRelu-0 --target none
    expect 0 modelrepo verify PRelu-0
    expect 1 modelrepo verify PRelu-0 --runner './runtime {model} {inputs} {outputs}'
}

test_the_page_on_executorch_is_true() {
    needs_peers
    cp "$ROOT/tests/data/pte/wrong_two_conds/model.pte" two_conds.pte
    MODELREPO_PYTHON=$TORCH_PYTHON follow docs/executorch.md
}

test_links_between_pages_lead_somewhere() {
    local page file anchor
    for page in "$ROOT"/README.md "$ROOT"/docs/*.md; do
        sed -nE '/^#+ /{s/^#+ //;s/[^[:alnum:]_ -]//g;s/ /-/g;s/.*/#\L&#/p}' "$page" >"${page##*/}"
    done
    for page in "$ROOT"/README.md "$ROOT"/docs/*.md; do
        while IFS='#' read -r file anchor; do
            file=${file:-${page##*/}}
            [[ -e ${page%/*}/$file ]] || fail "$page links to $file"
            [[ -z $anchor || $(<"${file##*/}") == *"#$anchor#"* ]] ||
                fail "$page links to $file#$anchor"
        done < <(grep -oE '\]\([^):]+\)' "$page" | tr -d '])(')
    done
    for page in "$ROOT"/docs/*.md; do
        has "$ROOT/README.md" "(docs/${page##*/})"
    done
}

run_tests
