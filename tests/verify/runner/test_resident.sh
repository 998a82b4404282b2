#!/usr/bin/env bash
# The resident protocol, with a runner in shell around the stand-in runtime.
# shellcheck disable=SC2016 # the runner's shell expands them
source "$(dirname "$0")/../../support/lib.sh"

# resident ACTION: writes ./serve, which does ACTION before its second request of all, and stores
# the cases a, b and c.
resident() {
    cat >serve <<SCRIPT
#!/usr/bin/env bash
echo \$\$ >>pids
sleep 300 & echo \$! >>pids
printf 'loading...'
echo 'modelrepo: ready'
while IFS=\$'\t' read -r model inputs outputs details; do
    echo "\$details" >>requests
    if ((\$(wc -l <requests) == 2)); then $1; fi
    standin '' "\$model" "\$inputs" "\$outputs" && echo 'modelrepo: ok'
done
echo done >>ended
SCRIPT
    chmod +x serve
    mkmodel m.onnx 'input x: float32[4]; y = Relu(x); return y'
    modelrepo import m.onnx --target none
    for name in a b c; do modelrepo record m --case $name; done
}

# starts COUNT: that many processes were started, and none of theirs is left.
starts() {
    equal "$(wc -l <pids)" $((2 * $1))
    while read -r pid; do [[ ! -e /proc/$pid ]] || fail "process $pid is left"; done <pids
}

test_one_process_serves_all_cases_and_is_told_when_to_end() {
    resident 'yes noise | head -n 100000'
    expect 0 modelrepo verify --runner ./serve --resident --runtime-option 'a b=c=d'
    out_has '3 passed'
    starts 1
    has ended 'done'
    equal "$(sort -u requests | jq -c '[.inputs, .outputs[].name, .options]')" \
        '[[{"name":"x","dtype":"float32"}],"y",{"a b":"c=d"}]'
}

test_an_error_fails_its_case_and_keeps_the_process() {
    resident 'echo details >&2; echo "modelrepo: error no such kernel"; continue'
    expect 1 modelrepo verify --runner ./serve --resident
    out_has '2 passed, 1 failed'
    out_has 'no such kernel'
    out_has details
    starts 1
}

test_a_crash_fails_its_case_and_a_new_process_serves_the_next() {
    resident 'kill -SEGV $$'
    expect 1 modelrepo verify --runner ./serve --resident
    out_has '2 passed, 1 failed'
    out_has 'crashed with signal 11'
    starts 2
}

test_a_hang_fails_its_case_and_a_new_process_serves_the_next() {
    resident 'sleep 300'
    expect 1 modelrepo verify --runner ./serve --resident --timeout 2
    out_has '2 passed, 1 failed'
    out_has 'time-out of 2 s'
    starts 2
}

test_ok_without_outputs_is_no_pass() {
    resident 'echo "modelrepo: ok"; continue'
    expect 1 modelrepo verify --runner ./serve --resident
    out_has 'wrote no outputs'
}

test_fatal_is_trouble_and_not_a_verdict() {
    resident 'echo "modelrepo: fatal the device is gone"'
    expect 2 modelrepo verify --runner ./serve --resident
    err_has 'the device is gone'
}

test_workers_have_a_process_each() {
    resident true
    expect 0 modelrepo verify --runner ./serve --resident -j 2
    (($(wc -l <pids) <= 4))
    starts "$(wc -l <ended)"
}

test_nothing_is_left_when_modelrepo_is_killed() {
    resident 'touch waiting; sleep 300'
    modelrepo verify --runner ./serve --resident &
    until [[ -e waiting ]]; do sleep 0.05; done
    kill -KILL $!
    for _ in {1..200}; do
        ! (starts 1) 2>/dev/null || break
        sleep 0.05
    done
    starts 1
}

test_a_runner_that_is_not_resident_is_named() {
    resident true
    expect 2 modelrepo verify --runner 'echo usage: run MODEL; exit 3' --resident
    err_has "did not print 'modelrepo: ready'"
    err_has 'usage: run MODEL'
}

test_a_missing_runtime_gives_the_line_that_installs_it() {
    resident true
    printf '#!/bin/sh\necho Traceback; echo "No module named cv2"; exit 1\n' >'my python'
    chmod +x 'my python'
    export MODELREPO_PYTHON='./my python'
    expect 2 modelrepo verify --runtime opencv
    err_has 'cannot start opencv: No module named cv2'
    err_has "'./my python' -m pip install opencv-python-headless"
    expect 0 modelrepo runtimes --json
    json_is '[.runtimes[].version] | unique' '[null]'
    expect 2 modelrepo verify --runtime opencl
    err_has 'choose among onnxruntime'
    expect 2 modelrepo verify --runtime litert
    err_has 'does not read onnx models'
}

run_tests
