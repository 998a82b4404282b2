#!/bin/bash
# Time-outs, Ctrl-C, the memory limit, and readers that do not read.
# shellcheck source=../support/lib.sh
source "$(dirname "$0")/../support/lib.sh"

# Each has small inputs, and one node that would take minutes. No test here measures a time: the
# bound of 30 s only tells a kernel that was stopped from one that ran on.
LONG_KERNELS=(
    'input a: int32[2000,2000]; y = MatMul(a, a)'
    'input a: float64[1]; b = Expand(a, [3000, 3000]); y = Gemm(b, b)'
    'a = Expand([1], [2000, 2000]); y = MatMul(a, a)'
    'input x: float32[1,1,2000000]; input w: float32[1,1,1000000]; y = Conv(x, w)'
    'input x: float32[1,2,1000000]; input w: float32[2,1,500000]; y = Conv(x, w, group=2)'
    'input x: float64[1,1,400000]; input w: float64[1,1,200000]; y = Conv(x, w)'
    'input x: float32[1,1,400000]; y = ConvTranspose(x, x)'
    'input x: float32[1,1,1000000]; y = MaxPool(x, kernel_shape=[500000])'
    'input x: float64[1,1,400000]; y = AveragePool(x, kernel_shape=[200000])'
    'input x: float32[1,1000000,1,1]; y = LRN(x, size=500000)'
    'input x: float32[1,1,1000,1000]; r = Expand([0.0, 0.0, 0.0, 999.0, 999.0], [100000, 5]);
        y = MaxRoiPool(x, r, pooled_shape=[1, 1])'
    'input x: float32[1,2000,2,2]; r = Reshape([0.0, 0.0, 1.0, 1.0], [1, 4]);
        y = RoiAlign(x, r, [0], sampling_ratio=4000)'
    'input b: float32[1,400000,4]; input s: float32[1,1,400000];
        y = NonMaxSuppression(b, s, [400000], [1.0])'
)

test_a_time_out_stops_a_long_kernel() {
    local kernel how
    for kernel in "${LONG_KERNELS[@]}"; do
        mkmodel m.onnx "$kernel; return y"
        for how in '--threads 1' '--threads 3' '--emulate'; do
            # shellcheck disable=SC2086 # several words
            expect 2 timeout -s KILL 30 modelrepo run m.onnx --timeout 0.1 $how
            err_has 'the run ran past its time-out of 0.1 s'
        done
    done
}

# The program ends itself two seconds after the signal in any case, but then without a message.
test_an_interrupt_stops_a_long_kernel() {
    mkmodel m.onnx "${LONG_KERNELS[0]}; return y"
    expect 124 timeout --foreground -s INT 1 modelrepo run m.onnx --target none --threads 2
    err_has 'was interrupted'
}

test_a_run_that_ends_late_fails() {
    mkmodel m.onnx 'input x: float32[4]; return x'
    expect 2 modelrepo run m.onnx --target none --timeout 0.000000001
    err_has 'time-out'
}

test_windows_need_no_memory_for_their_pads_and_gaps() {
    local node wide='dilations=[2000, 2000], pads=[2000, 2000, 2000, 2000]'
    for node in "Conv(x, w, $wide)" "Conv(x, d, group=4, $wide)" "ConvTranspose(x, w, $wide)" \
        "MaxPool(x, kernel_shape=[3, 3], $wide)" "AveragePool(x, kernel_shape=[3, 3], $wide)" \
        'Conv(x, w, strides=[900, 900], pads=[9000, 9000, 9000, 9000])'; do
        mkmodel m.onnx "input x: float32[1,4,8,8]; const w: float32[4,4,3,3];
            const d: float32[4,1,3,3]; y = $node; return y"
        expect 0 modelrepo run m.onnx --target none --max-memory 1M
    done
    mkmodel m.onnx 'input x: float32[1,256,4,4]; const w: float32[1,256,1,1];
        y = Conv(x, w, pads=[100, 100, 100, 100]); return y'
    expect 0 modelrepo run m.onnx --target none --max-memory 2M
    mkmodel m.onnx 'input x: float32[1,1,100,100]; const w: float32[1,1,50,50];
        y = ConvTranspose(x, w); return y'
    expect 0 modelrepo run m.onnx --target none --max-memory 8M
}

test_the_memory_limit_counts_scratch_with_the_tensors() {
    # 4 MB for the result and 8 MB for the operand as float64: each fits alone.
    mkmodel m.onnx 'input x: float32[1,4,500,500]; y = LRN(x, size=3); return y'
    expect 2 modelrepo run m.onnx --target none --max-memory 10MB
    err_has 'node y (LRN)'
    err_has 'the memory limit of 10'
    expect 0 modelrepo run m.onnx --target none --max-memory 16MB
}

test_the_memory_limit_counts_all_that_the_emulator_holds() {
    local make='a = Expand(x, [1000, 1000]); b = Softmax(a); c = Softmax(b); d = Softmax(c)'
    mkmodel m.onnx "input x: float32[1]; $make; y = Sum(a, b, c, d); return y"
    expect 2 modelrepo run m.onnx --emulate --max-memory 14MB
    err_has 'the memory limit of 14'
    mkmodel m.onnx "input x: float32[1]; $make; y = Softmax(d); return y"
    expect 0 modelrepo run m.onnx --emulate --max-memory 14MB
}

test_a_reader_that_does_not_read_holds_no_lock() {
    expect 0 modelrepo import "$EXAMPLE"
    modelrepo sql --csv 'WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n
        WHERE i < 20000) SELECT i, op FROM n, nodes' 2>&1 | {
        read -r _
        expect 0 timeout 30 modelrepo tag two_branch@x two_branch
        equal "$(wc -l)" 100000
    }
}

test_rows_reach_a_pipe_before_the_query_ends() {
    expect 0 modelrepo import "$EXAMPLE"
    equal "$(timeout 30 modelrepo sql --csv --timeout 0 'WITH RECURSIVE n(i) AS
        (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i FROM n' | sed -n '50001{p;q}')" 50000
}

# waits_for SQL TEXT: a tag that waits for a transaction says so, and goes on when that ends.
waits_for() {
    rm -f locked said
    {
        printf '%s\n' "$1" '.shell touch locked'
        for _ in {1..300}; do grep -qs waiting said || sleep 0.1; done
    } | sqlite3 models.db >/dev/null &
    until [[ -e locked ]]; do sleep 0.05; done
    modelrepo tag "two_branch@$2" two_branch 2>said
    wait
    has said "waiting for another process to finish $2"
}

test_a_writer_says_what_it_waits_for() {
    expect 0 modelrepo import "$EXAMPLE"
    waits_for 'BEGIN; SELECT count(*) FROM nodes;' reading
    waits_for 'BEGIN IMMEDIATE;' writing
    waits_for 'BEGIN EXCLUSIVE;' writing
}

run_tests
