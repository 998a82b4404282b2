#!/usr/bin/env bash
# modelrepo hunt, against the stand-in runtime, runners in the shell and real runtimes.
source "$(dirname "$0")/../../support/lib.sh"

standin_with() { echo "standin '$1' {model} {inputs} {outputs}"; }

test_a_correct_runtime_gives_no_finding_and_a_target_without_rules() {
    expect 0 modelrepo hunt --runner "$(standin_with '')" --graphs 30 -o out --json
    json_is '[.graphs, .runs, .bugs]' '[30,30,[]]'
    expect 0 modelrepo target show out/target.json --json
    json_is .rules '[]'
}

test_a_wrong_kernel_is_one_bug_of_one_node_and_a_missing_one_is_none() {
    expect 1 modelrepo hunt --runner "$(standin_with 'wrong=Relu lacks=Conv')" --graphs 60 -o out \
        --json
    json_is '[.bugs[] | [.folder, .symptom, .nodes, .cure, .repairable]]' \
        '[["out/bug-01-Relu","wrong-values",1,null,false]]'
    json_is '.refused > 0 and .bugs[0].duplicates > 0' true
    has out/bug-01-Relu/note.txt '= Relu('
    equal "$(grep -c '= Relu(' out/bug-01-Relu/note.txt)" 1
    expect 1 modelrepo verify out/bug-01-Relu/model.onnx --runner "$(standin_with wrong=Relu)"

    expect 2 modelrepo hunt --runner "$(standin_with '')" --graphs 1 -o out
    err_has 'already holds the finding bug-01-Relu'
}

test_an_overwrite_becomes_a_rule_that_repairs_another_model() {
    local runner
    runner=$(standin_with overwrite=Relu)
    expect 1 modelrepo hunt --runner "$runner" --graphs 40 -o out --json
    json_is '[.bugs[] | [.cure, .repairable]]' '[["copy",true]]'
    mkmodel m.onnx 'input x: float32[3,5]; t = Sin(x); u = Relu(t); y = Sub(u, t); return y'
    expect 1 modelrepo verify m.onnx --runner "$runner"
    expect 1 modelrepo check m.onnx --target out/target.json
    modelrepo import m.onnx --target out/target.json --fix --record
    expect 0 modelrepo verify m --runner "$runner"
}

test_the_last_lines_say_how_many_bugs_the_target_covers() {
    expect 1 modelrepo hunt --runner "$(standin_with overwrite=Relu)" --graphs 12 -o out
    out_has 'note.txt'
    out_has 'for the 1 bug that fix can work around: modelrepo check MODEL --target out/target.json'
}

test_a_failure_that_does_not_come_again_is_no_finding() {
    expect 0 modelrepo hunt --graphs 12 -o out --json --runner \
        "echo >>runs; [ \$(wc -l <runs) = 5 ] && kill -SEGV \$\$; $(standin_with '')"
    json_is '[.unrepeated, .bugs]' '[1,[]]'
}

test_a_runner_that_never_works_is_an_error() {
    expect 2 modelrepo hunt --runner 'echo no licence; kill -SEGV $$' --graphs 3 -o out
    err_has 'ran none of the graphs'
    err_has 'no licence'
    equal "$(ls out)" ''
}

test_the_time_ends_a_run_that_is_under_way() {
    expect 0 timeout 50 modelrepo hunt --seconds 3 --timeout 100 -o out --json --runner \
        "[ -e ran ] && sleep 100; touch ran; $(standin_with '')"
    json_is '[.graphs, .bugs]' '[1,[]]'
}

test_a_hang_is_shrunk_to_its_operator() {
    expect 1 modelrepo hunt --graphs 10 --timeout 3 -o out --json --runner \
        "grep -qaw Relu {model} && sleep 100; $(standin_with '')"
    json_is '[.bugs[] | [.symptom, .nodes, .operators]]' '[["hang",1,"Relu"]]'
}

test_an_interrupt_keeps_what_was_found() {
    modelrepo hunt --runner "$(standin_with overwrite=Relu)" --seconds 100 -o out --json \
        >"$OUT" 2>"$ERR" &
    until grep -q bug-01 "$ERR"; do
        kill -0 $!
        sleep 0.05
    done
    kill -TERM $!
    wait $! || equal $? 143
    test -s "$(jq -r '.bugs[0].folder' "$OUT")/model.onnx"
    expect 0 modelrepo target show out/target.json
}

test_bad_budgets_are_refused() {
    expect 2 modelrepo hunt --runner true --seconds 0 -o out
    err_has '--seconds must be more than 0'
    expect 2 modelrepo hunt --runner true --graphs 0 -o out
    expect 2 modelrepo hunt -o out
    err_has '--runtime or --runner'
}

test_bugs_of_opencv_reproduce_without_modelrepo_and_are_repaired() {
    needs_peers
    export MODELREPO_PYTHON=$PYTHON
    expect 1 modelrepo hunt --runtime opencv --graphs 40 --timeout 100 -o out --json
    json_is 'all(.bugs[]; .nodes <= 8)' true
    local folder
    folder=$(jq -r 'first(.bugs[] | select(.repairable)).folder' "$OUT")
    expect 0 "$PYTHON" "$ROOT/tests/verify/hunt/reproduce.py" opencv out/bug-*
    expect 1 modelrepo check "$folder/model.onnx" --target out/target.json
    modelrepo import "$folder/model.onnx" --name m --target out/target.json --fix --record
    expect 0 modelrepo verify m --runtime opencv
}

# It has a few bugs, and whether so short a hunt meets one changes with the generator.
test_onnx_runtime_gives_no_false_finding() {
    needs_peers
    MODELREPO_PYTHON=$PYTHON modelrepo hunt --runtime onnxruntime --graphs 100 --timeout 100 \
        -o out --json >"$OUT" 2>"$ERR" || equal $? 1
    json_is '.graphs == 100 and .refused < 10' true
    local folders
    mapfile -t folders < <(jq -r '.bugs[].folder' "$OUT")
    expect 0 "$PYTHON" "$ROOT/tests/verify/hunt/reproduce.py" onnxruntime "${folders[@]}"
}

run_tests
