#!/usr/bin/env bash
# Outside runtimes: how they are started and stopped, and what comes of each way to fail.
# shellcheck disable=SC2016 # commands in single quotes are for the runner's shell
source "$(dirname "$0")/../support/lib.sh"

FILES='{model} {inputs} {outputs}'

record_relu() {
    mkmodel relu.onnx 'input x: float32[n,4]; y = Relu(x); return y'
    modelrepo import relu.onnx --target none
    modelrepo record relu --dim n=3
}

# is_gone FILE: the process whose id the file holds has ended.
is_gone() {
    local tries
    for ((tries = 0; tries < 100; tries++)); do
        kill -0 "$(cat "$1")" 2>/dev/null || return 0
        sleep 0.05
    done
    fail "process $(cat "$1") is still there"
}

test_all_three_forms_of_file_work() {
    record_relu
    expect 0 modelrepo verify --runner "standin '' $FILES"
    expect 0 modelrepo verify --runner "standin '' $FILES" --io pb
    cc -o raw_runner "$ROOT/examples/runners/raw_runner.c"
    expect 0 modelrepo verify --runner "./raw_runner $FILES" --io raw
    expect 1 modelrepo verify --runner "standin wrong=Relu $FILES" --io pb
    out_has '1 of 12 elements'
}

test_paths_arrive_whole_however_they_are_quoted() {
    record_relu
    mkdir "a b'\"\$(touch hacked);*"
    TMPDIR="$PWD/a b'\"\$(touch hacked);*" expect 0 \
        modelrepo verify --runner "standin '' {model} '{inputs}' \"{outputs}\""
    [[ ! -e hacked ]] || fail 'a path was run as a command'
    equal "$(ls -A a\ b*)" ''
}

test_a_crash_fails_the_case_with_what_the_runner_said() {
    record_relu
    expect 1 modelrepo verify --runner 'echo last words >&2; kill -SEGV $$'
    out_has 'signal 11'
    out_has 'last words'
}

test_missing_outputs_and_garbage_fail_the_case() {
    record_relu
    expect 1 modelrepo verify --runner true
    out_has 'wrote no outputs'
    expect 1 modelrepo verify --runner 'echo rubbish >{outputs}'
    out_has 'cannot be read'
    expect 1 modelrepo verify --runner 'cp {inputs} {outputs}; yes | head -c 9000000'
    expect 1 modelrepo verify --io raw --runner 'printf abc >{outputs}/output_0.bin'
    out_has 'has 3 bytes'
}

test_a_runner_that_does_not_exist_is_no_verdict() {
    record_relu
    expect 2 modelrepo verify --runner "./no-such-runner $FILES"
    err_has no-such-runner
}

test_a_hang_is_stopped_with_all_its_children() {
    record_relu
    expect 1 modelrepo verify --timeout 2 --runner 'setsid sleep 600 & echo $! >escaped; sleep 600'
    out_has 'time-out'
    is_gone escaped
}

test_children_do_not_outlive_a_runner_that_succeeds() {
    record_relu
    expect 0 modelrepo verify --runner "sleep 600 & echo \$! >left; standin '' $FILES"
    is_gone left
}

test_a_runner_does_not_outlive_modelrepo() {
    record_relu
    TMPDIR=$PWD modelrepo verify --runner 'echo $$ >starting; mv starting runner; exec sleep 600' &
    until [[ -e runner ]]; do sleep 0.05; done
    kill -KILL $!
    is_gone runner
}

run_tests
