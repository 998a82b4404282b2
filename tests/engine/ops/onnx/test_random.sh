#!/usr/bin/env bash
# Random operators: their distributions, their seeds, and what is said of their references.
# shellcheck source=../../../support/lib.sh
source "$(dirname "$0")/../../../support/lib.sh"

test_the_numbers_are_those_of_the_stated_generator() {
    needs_peers
    mkmodel m.onnx 'input x: float32[2,500]; const on: bool[] = [1]; const p: float32[1,3] = [0, 1, -1];
        u = RandomUniform(shape=[1000], low=-1.0, high=3.0, seed=1.0);
        n = RandomNormalLike(x, mean=2.0, scale=3.0, dtype=11, seed=2.0);
        s = Sigmoid(x); b = Bernoulli(s, seed=3.0); m = Multinomial(p, sample_size=1000, seed=4.0);
        d, kept = Dropout(x, 0.25, on, seed=5); return u, n, s, b, m, d, kept'
    expect 0 modelrepo run m.onnx --target none --save-inputs x.npy -o y.npz
    "$PYTHON" "$ROOT/tests/engine/ops/onnx/random_nodes.py" x.npy y.npz
}

# The largest difference between two draws, of which `$1` makes a and b.
spread() {
    mkmodel m.onnx "input x: float32[8]; const k: float32[8]; const on: bool[] = [1]; $1;
        d = Sub(a, b); e = Abs(d); g = Greater(e, 0.0); c = Cast(g, to=1); y = ReduceMax(c); return y"
    expect 0 modelrepo run m.onnx --target none --json
    json_is '.outputs[0].max' "$2"
}

test_only_equal_seeds_give_equal_draws() {
    spread 'a = RandomNormalLike(x); b = RandomNormalLike(x)' 1
    spread 'a = RandomNormalLike(x, seed=1.0); b = RandomNormalLike(x, seed=2.0)' 1
    spread 'a = RandomNormalLike(x, seed=1.0); b = RandomNormalLike(x, seed=1.0)' 0
}

test_each_step_draws_afresh_and_each_run_alike() {
    local node
    export MODELREPO_TARGET=none
    for node in 'RandomUniform(shape=[64])' 'RandomNormalLike(k)' 'Dropout(k, 0.5, on)'; do
        mkmodel m.onnx "input x: float32[64]; const k: float32[64]; const on: bool[] = [1];
            r = $node; y = Add(r, x); return y"
        expect 0 modelrepo run m.onnx -o once.npz
        expect 0 modelrepo run m.onnx --emulate -o emulated.npz
        expect 0 modelrepo run m.onnx --steps 2 -o twice.npz
        cmp once.npz emulated.npz
        expect 1 cmp once.npz twice.npz
    done
}

test_a_repair_keeps_the_draws() {
    mkmodel m.onnx 'input x: float32[8]; t = RandomNormalLike(x); r = Relu(t); y = Sub(r, t); return y, t'
    expect 0 modelrepo import m.onnx
    expect 0 modelrepo record m --unverified
    expect 0 modelrepo fix m
    expect 0 modelrepo verify m:2 --exact
}

test_a_reference_is_not_passed_off_as_another_runtimes() {
    needs_peers
    mkmodel m.onnx 'input x: float32[8]; r = RandomNormalLike(x); y = Add(r, x); return y'
    expect 0 modelrepo import m.onnx --record
    err_has 'node r (RandomNormalLike) draws random numbers'
    MODELREPO_PYTHON=$PYTHON expect 1 modelrepo verify m --runtime onnxruntime
    out_has 'shows no fault'
}

test_dropout_is_not_random_in_inference() {
    mkmodel m.onnx 'input x: float32[8]; const off: bool[] = [0]; y = Dropout(x, 0.5, off); return y'
    expect 0 modelrepo import m.onnx --record
    err_lacks random
    mkmodel c.onnx 'input x: float32[8]; off = Constant(value=bool[] = [0]); y = Dropout(x, 0.5, off); return y'
    expect 0 modelrepo import c.onnx --record
    err_lacks random
}

run_tests
