import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest

import modelrepo


def expected(x):
    return np.maximum(-x, 0) - x


def test_a_file_runs_whatever_its_hazards_until_a_target_is_named(hazardous, x, monkeypatch):
    session = modelrepo.Session(hazardous)
    assert session.inputs == [modelrepo.Tensor("x", "float32", (2, 3))]
    np.testing.assert_array_equal(session.run({"x": x})["y"], expected(x))
    with pytest.raises(modelrepo.UnverifiedError):
        modelrepo.Session(hazardous, target="inplace")
    monkeypatch.setenv("MODELREPO_TARGET", "inplace")
    with pytest.raises(modelrepo.UnverifiedError):
        modelrepo.Session(hazardous)


def test_a_stored_version_outlives_its_store(store, x):
    with pytest.raises(modelrepo.UnverifiedError):
        modelrepo.Session("m:1", store=store)
    session = modelrepo.Session("m", store=store, threads=1)
    store.close()
    np.testing.assert_array_equal(session.run(x)["y"], expected(x))


def test_any_layout_gives_the_same_and_nothing_is_changed(hazardous, x):
    session = modelrepo.Session(hazardous)
    first = session.run(x)["y"]
    unaligned = np.frombuffer(b"\0" + x.tobytes(), np.float32, offset=1).reshape(x.shape)
    for given in (np.asfortranarray(x), x.astype(">f4"), np.repeat(x, 2, 1)[:, ::2], unaligned):
        np.testing.assert_array_equal(session.run({"x": given})["y"], expected(x))
        np.testing.assert_array_equal(given, x)
    with pytest.warns(modelrepo.Notice, match="converted from float64"):
        np.testing.assert_array_equal(session.run({"x": (-x).tolist()})["y"], expected(-x))
    np.testing.assert_array_equal(first, expected(x))


def test_shapes_may_change_between_runs(make_model):
    make_model("m.onnx", "input x: int64[n]; input k: int64[]; y = Add(x, k); return y")
    session = modelrepo.Session("m.onnx")
    assert [tensor.shape for tensor in session.inputs] == [(None,), ()]
    for size in (3, 0, 1000):
        assert session.run([np.arange(size), 2])["y"].tolist() == list(range(2, size + 2))


@pytest.mark.parametrize(
    "inputs, words",
    [
        ({}, "missing"),
        ({"z": np.zeros((2, 3), np.float32)}, "no input named z"),
        ({"x": np.zeros(6, np.float32)}, r"float32\[6\]"),
        ({"x": np.zeros((2, 3), np.complex64)}, "complex64"),
        ({"x": None}, "object"),
        ({"x": np.zeros((1,) * 20, np.float32)}, "rank is 20"),
    ],
)
def test_a_wrong_array_is_an_error(hazardous, x, inputs, words):
    with modelrepo.Session(hazardous) as session:
        with pytest.raises(modelrepo.Error, match=words):
            session.run(inputs)
        np.testing.assert_array_equal(session.run(x)["y"], expected(x))
    with pytest.raises(modelrepo.Error, match="the session is closed"):
        session.run(x)


def test_threads_may_share_a_session(hazardous, x):
    session = modelrepo.Session(hazardous)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda k: session.run(k * x)["y"], range(400)))
    for k, result in enumerate(results):
        np.testing.assert_array_equal(result, expected(k * x))


def test_ctrl_c_from_another_thread_stops_a_run(make_model):
    """That thread needs the GIL, and the run would otherwise end in its time-out."""
    products = "".join(f"t{k + 1} = MatMul(t{k}, t0); " for k in range(300))
    make_model("m.onnx", f"input t0: float32[n,n]; {products} return t300")
    session = modelrepo.Session("m.onnx", threads=1, timeout=60)
    large = np.eye(3000, dtype=np.float32)
    heard = []
    before = signal.signal(signal.SIGINT, lambda number, _: heard.append(number))
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        session.run(large)
    signal.signal(signal.SIGINT, before)
    assert heard == [signal.SIGINT]
    assert session.run(np.ones((1, 1), np.float32))["t300"] == 1


def test_state_inside_a_model_carries_over_until_it_is_reset():
    """The variable starts at 100, and each call gives it and then changes it."""
    path = Path(__file__).parent / "../data/tflite/counter.tflite"
    one = np.ones((1, 4), np.int32)
    adding = modelrepo.Session(path)
    assert [adding.run(one)["q"][0, 0] for _ in range(3)] == [100, 101, 102]
    adding.reset()
    assert adding.run(one)["q"][0, 0] == 100
    subtracting = modelrepo.Session(path, signature="subtract")
    assert [subtracting.run(one)["s"][0, 0] for _ in range(2)] == [100, 99]

    with modelrepo.Store("models.db") as store:
        store.record(store.import_model(path), inputs=one, steps=2, signature="subtract")
        first, second = store.cases()
        assert first.signature == "subtract" and first.compare(100 * one)
        with pytest.raises(modelrepo.Error, match="state inside"):
            second.compare(99 * one)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_the_child_of_a_fork_may_run_and_close_a_session(make_model):
    make_model("m.onnx", "input x: float32[128,128]; y = MatMul(x, x); return y")
    ones = np.ones((128, 128), np.float32)
    session = modelrepo.Session("m.onnx", threads=3)
    session.run(ones)
    time.sleep(0.1)  # the workers fall asleep
    for runs in (0, 2):
        if (child := os.fork()) == 0:
            right = False
            try:
                signal.alarm(20)
                right = all((session.run(ones)["y"] == 128).all() for _ in range(runs))
                session.close()
            finally:
                os._exit(not right)
        assert os.waitpid(child, 0)[1] == 0


def test_the_weights_of_a_later_export_are_never_run(make_model):
    graph = "input x: float32[1,256]; const w: float32[256,256]; y = MatMul(x, w); return y"
    path, x = Path(make_model("m.onnx", graph)), np.ones((1, 256), np.float32)
    os.utime(path, (0, 0))  # so that the write below is not within the same tick
    want = modelrepo.Session(path).run(x)["y"]
    overwritten = modelrepo.Session(path)
    path.write_bytes(path.read_bytes())
    with pytest.raises(modelrepo.Error, match=r"m\.onnx has been written to"):
        overwritten.run(x)
    removed = modelrepo.Session(path)
    path.unlink()
    np.testing.assert_array_equal(removed.run(x)["y"], want)


def test_nor_are_those_of_a_later_data_file(make_model):
    graph = "input x: float32[1,256]; const w: float32[256,256]; y = MatMul(x, w); return y"
    model = onnx.load(make_model("m.onnx", graph))
    onnx.save(model, "m.onnx", save_as_external_data=True, location="w.bin")
    os.utime("w.bin", (0, 0))
    session = modelrepo.Session("m.onnx")
    Path("w.bin").write_bytes(bytes(256 * 256 * 4))
    with pytest.raises(modelrepo.Error, match=r"w\.bin changed"):
        session.run(np.ones((1, 256), np.float32))


def test_a_missing_file_is_named():
    with pytest.raises(modelrepo.Error, match="cannot open nonesuch"):
        modelrepo.Session("nonesuch")
