#!/usr/bin/env bash
# report and show --dot. Tests that need Graphviz or Chromium skip without them.
# shellcheck source=../../support/lib.sh
source "$(dirname "$0")/../../support/lib.sh"

needs() { command -v "$1" >/dev/null || skip; }
count() { grep -oF -- "$1" "$2" | wc -l; }

# Exp, at step 2, overwrites t while Softmax, at step 4, still needs the view v of it.
VIEWED='input x: float32[2,4]; t = Softmax(x); v = Reshape(t, [4, 2]); a = Exp(t);
    b = Softmax(a); c = Softmax(v); return b, c'

ODD_NAME='</title></svg><img src=a.png><script>b()</script>"&lt;&\N\"é'

# Writes VIEWED as odd.onnx, with names that the notation of mkmodel cannot spell.
write_odd_model() {
    local filler LC_ALL=C
    filler=$(printf '%*s' "${#ODD_NAME}" '' | tr ' ' q)
    mkmodel plain.onnx "$(sed -E "s/\b[tvac]\b/&$filler/g" <<<"$VIEWED")"
    LC_ALL=C sed "s|$filler|$(printf %s "$ODD_NAME" | sed 's/[\\&]/\\&/g')|g" plain.onnx >odd.onnx
}

# Imports a file with a hazard, and makes its case fail on the emulator.
import_failing() {
    expect 0 modelrepo import "$1" --name m
    expect 0 modelrepo record m --unverified --layers
    expect 1 modelrepo verify m --emulate
}

# Renders a page with probe.js ahead of its policy, and leaves what that saw as the last stdout.
render() {
    sed "s|<meta charset=\"utf-8\">|&<script src=\"probe.js\"></script>|" "$1" >probed.html
    cp "$ROOT/tests/verify/report/probe.js" .
    HOME=$PWD TMPDIR=/tmp timeout 120 chromium --headless --no-sandbox --disable-gpu \
        --user-data-dir=profile --disable-background-networking --disable-component-update \
        --host-resolver-rules='MAP * ~NOTFOUND' --window-size=1200,900 \
        --virtual-time-budget=2000 --dump-dom "file://$PWD/probed.html" >dom.html 2>"$ERR"
    sed -n 's/.*data-seen="\([^"]*\)".*/\1/p' dom.html | base64 -d >"$OUT"
}

test_a_browser_shows_hazards_and_failures_with_names_as_text() {
    needs dot
    needs chromium
    write_odd_model
    import_failing odd.onnx
    expect 0 modelrepo report -o page.html
    # One fetch is planted, to show that the probe would see any other.
    sed 's|</footer>|<img src="planted.png">&|' page.html >planted.html
    render planted.html
    json_is '.refused' '["img-src"]'
    json_is '.active' '["probe.js","planted.png"]'
    json_is '.boxes.writer[0]' "a$ODD_NAME"
    json_is '.boxes.view[0]' "v$ODD_NAME"
    json_is '.boxes.reader[0]' "c$ODD_NAME"
    json_is '.path[2]' "a$ODD_NAME overwrites t$ODD_NAME Exp, step 2"
    json_is '[.overflowing, .overlapping, .writerAboveReader]' '[0,0,true]'
    json_is '.collision' "$(jq -nc --arg name "v$ODD_NAME: float32[4,2]" '[$name, "2", "4"]')"
    json_is '.layerBars' 5
}

test_without_graphviz_the_page_says_so_and_gives_the_path() {
    mkmodel m.onnx "$VIEWED"
    expect 0 env PATH="$BUILD" modelrepo report m.onnx -o page.html
    err_has 'dot is not installed'
    has page.html 'dot is not installed'
    has page.html '<b>v</b> makes v a view of t'
    has page.html '<b>c</b> still needs v'
    has page.html 'class="bar collision"'
    lacks page.html 'class="picture"'
    [[ ! -e models.db ]]
}

test_a_layout_that_cannot_be_read_is_treated_as_none() {
    mkmodel m.onnx "$VIEWED"
    printf '#!/bin/sh\nprintf "graph 1 2 2\\nnode 99 1 1\\nstop\\n"\n' >./dot
    chmod +x dot
    expect 0 env PATH="$PWD:$PATH" modelrepo report m.onnx -o page.html
    has page.html 'a layout that cannot be read'
    lacks page.html 'class="picture"'
}

test_only_the_latest_result_of_each_runner_counts_and_no_command_is_run() {
    mkmodel m.onnx 'input x: float32[2,4]; t = Softmax(x); y = Neg(t); return y'
    expect 0 modelrepo import m.onnx --record
    expect 0 modelrepo report -o page.html
    has page.html 'not verified'
    expect 0 modelrepo run m --seed 7 -o device.npz
    expect 1 modelrepo verify m --outputs device.npz
    expect 0 modelrepo run m -o device.npz
    expect 0 modelrepo verify m --outputs device.npz
    expect 1 modelrepo verify m --runner 'touch ran; false {model} {inputs} {outputs}'
    rm ran
    expect 0 modelrepo report -o page.html --json
    json_is '[.models, .hazards, .passed, .failed]' '[1,0,1,1]'
    has page.html 'exited with'
    [[ ! -e ran ]]
}

test_a_failure_shows_the_first_layer_that_diverges() {
    mkmodel m.onnx 'input x: float32[2,4]; a = Softmax(x); b = Mul(a, 2.0); y = Neg(b); return y'
    expect 0 modelrepo import m.onnx
    expect 0 modelrepo record m --layers
    mkmodel m.onnx 'input x: float32[2,4]; a = Softmax(x); b = Mul(a, 3.0); y = Neg(b); return y'
    expect 0 modelrepo import m.onnx
    expect 1 modelrepo verify m
    expect 0 modelrepo report -o page.html
    has page.html 'first to diverge: b<'
    equal "$(count 'class="bar other"' page.html) $(count 'class="bar collision"' page.html)" '1 2'
    equal "$(count '<path class="noise"' page.html)" 3
    sql_is 'SELECT count(*) FROM results' 1

    # Store format 1 kept no details.
    sqlite3 models.db 'UPDATE result SET details = NULL'
    expect 0 modelrepo report -o again.html
    has again.html 'first to diverge: b<'
}

test_an_outside_runtime_is_charted_from_what_verify_kept() {
    mkmodel m.onnx 'input x: float32[2,4]; a = Softmax(x); b = Abs(a); y = Exp(b); return y'
    expect 0 modelrepo import m.onnx --target none --record
    expect 0 modelrepo case set m default --tolerance measured
    local runner='touch ran; standin wrong=Abs {model} {inputs} {outputs}'
    expect 1 modelrepo verify m --runner "$runner"
    expect 1 modelrepo verify m --runner "$runner"
    sql_is 'SELECT count(*), count(details), min(culprit) FROM result' '2|1|b'
    rm ran
    expect 0 modelrepo report -o page.html
    has page.html 'culprit: b</text>'
    equal "$(count 'class="bar other"' page.html) $(count 'class="bar collision"' page.html)" '2 1'
    equal "$(count '<path class="noise"' page.html)" 3
    [[ ! -e ran ]]
}

test_of_10000_nodes_all_hazards_are_listed_and_each_kind_is_drawn() {
    local i text='input t0: float32[4];'
    for ((i = 1; i <= 3333; i++)); do
        text+="s$i = Softmax(t$((i - 1))); r$i = Relu(s$i); t$i = Add(r$i, s$i);"
    done
    mkmodel m.onnx <<<"$text z = Neg(t3333); return z, t3333"
    expect 0 modelrepo report m.onnx -o page.html
    has page.html 'All 3334 hazards; 20 of them are drawn'
    equal "$(count '<td>stale-read</td>' page.html)" 3333
    equal "$(count '<article' page.html)" 20
    has page.html '>output-overwritten</span>'
}

test_a_page_that_would_lack_a_model_is_not_written() {
    expect 0 modelrepo import "$EXAMPLE"
    expect 2 modelrepo report two_branch nope -o page.html
    err_has nope
    [[ ! -e page.html ]]
    expect 2 modelrepo report -o models.db
}

test_graphviz_reads_the_graph_with_its_names_as_text() {
    needs dot
    write_odd_model
    modelrepo show odd.onnx --dot >graph.dot
    expect 0 dot -Tjson graph.dot
    json_is '.objects[] | select(.xlabel == "stale-read") | ._ldraw_ | map(.text // empty)[0]' \
        "a$ODD_NAME"
    json_is '.edges | length' 8
}

test_bodies_are_clusters() {
    needs dot
    mkmodel m.onnx 'input c: bool[]; input x: float32[2];
        y = If(c, then_branch={ r = Softmax(x); return r }, else_branch={ s = Softmax(x); return s });
        return y'
    modelrepo show m.onnx --dot >graph.dot
    expect 0 dot -Tjson graph.dot
    json_is '[.objects[] | select(.nodes) | .label] | sort' '["y\\nelse_branch","y\\nthen_branch"]'
}

run_tests
