import json
import locale
import signal
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import modelrepo


def right(_, inputs):
    return {"y": np.maximum(-inputs["x"], 0) - inputs["x"]}


def overwritten(_, inputs):
    return {"y": 2 * np.maximum(-inputs["x"], 0)}


def ort(path, inputs):
    return onnxruntime.InferenceSession(path).run(None, inputs)


def command(*words):
    return subprocess.run(["modelrepo", *words], capture_output=True, text=True).stdout


def test_the_main_job(hazardous, x):
    with modelrepo.Store(Path("models.db")) as store:
        assert str(store.import_model(Path(hazardous), name="net")) == "net:1"
        assert [(hazard.kind, hazard.op, hazard.tensor) for hazard in store.check("net")] == [
            ("input-overwritten", "Neg", "x"),
            ("stale-read", "Relu", "t"),
        ]
        with pytest.raises(modelrepo.UnverifiedError, match="stale-read"):
            store.record("net")
        fixed = store.fix("net")
        assert (fixed.model, fixed.number, fixed.copies) == ("net", 2, 2)
        assert store.check(fixed) == []
        store.record(fixed, inputs={"x": x})
        assert store.verify().passed == 1
        store.export("net", Path("fixed.onnx"))
    np.testing.assert_array_equal(ort("fixed.onnx", {"x": x})[0], right(None, {"x": x})["y"])


def test_files_need_no_store(hazardous, x, monkeypatch):
    monkeypatch.setenv("MODELREPO_PYTHON", sys.executable)
    assert len(modelrepo.check(hazardous)) == 2
    assert modelrepo.check(hazardous, target="none") == []
    assert modelrepo.verify(hazardous, runtime="onnxruntime", seed=3)
    assert modelrepo.verify(hazardous, inputs=x, outputs=right(None, {"x": x}))
    assert not modelrepo.verify(hazardous, inputs=x, outputs=overwritten(None, {"x": x}))
    assert not Path("models.db").exists()


def test_a_function_is_a_runtime(store):
    assert store.verify("m", runtime=right).failed == 0
    assert store.verify("m", runtime=ort).failed == 0
    assert store.verify("m", runtime=overwritten).failed == 1
    rows = store.sql("SELECT passed FROM results WHERE runner = ?", ["python:overwritten"])
    assert rows == [{"passed": 0}]


def test_a_function_gets_parts_to_find_the_culprit(make_model):
    def with_a_wrong_tanh(path, inputs):
        Path("altered.onnx").write_bytes(Path(path).read_bytes().replace(b"Tanh", b"Atan"))
        return ort("altered.onnx", inputs)

    make_model("m.onnx", "input x: float32[64]; a = Exp(x); b = Tanh(a); y = Neg(b); return y")
    (case,) = modelrepo.verify("m.onnx", runtime=with_a_wrong_tanh).cases
    assert case.verdict == "wrong"
    assert f"culprit: {case.culprit} (Tanh)" in case.report


def test_a_function_that_knows_only_the_whole_model_still_gets_its_verdict(hazardous):
    (case,) = modelrepo.verify(hazardous, runtime=overwritten).cases
    assert (case.verdict, case.culprit) == ("wrong", None)


def test_results_are_those_of_the_command(store, x):
    wrong = overwritten(None, {"x": x})
    np.savez("wrong.npz", **wrong)
    result = store.verify("m", outputs=wrong, atol=0.5)
    assert str(result) == command("verify", "m", "--outputs", "wrong.npz", "--atol", "0.5").strip()
    (printed,) = json.loads(command("verify", "m", "--outputs", "wrong.npz", "--json"))["cases"]
    (case,) = result.cases
    assert (case.verdict, case.max_error) == (printed["verdict"], 6)


def test_an_exception_in_the_function_reaches_the_caller(store):
    def broken(*_):
        raise ZeroDivisionError("mine")

    for job in (store.verify, store.record):
        with pytest.raises(ZeroDivisionError, match="mine"):
            job("m", runtime=broken)
    assert store.sql("SELECT * FROM results") == []
    assert store.verify("m")


@pytest.mark.parametrize(
    "returned, words",
    [({}, "'y' is missing"), ({"y": ["a"]}, "str32"), ([1.0, 2.0], "the model has 1 output")],
)
def test_what_is_no_output_fails_the_case(store, returned, words):
    (case,) = store.verify("m", runtime=lambda *_: returned).cases
    assert not case.passed and words in case.report


def test_outside_references_and_their_tolerance_are_kept(store, x):
    store.record("m", case="near", inputs=[x], outputs=right(None, {"x": x})["y"] + 0.01, atol=0.02)
    assert store.verify("m", case="near")
    assert not store.verify("m", case="near", atol=0.001)


def test_dimensions_are_bound(make_model):
    make_model("m.onnx", "input x: float32[n,3]; y = Relu(x); return y")
    with modelrepo.Store("models.db") as store:
        store.import_model("m.onnx", target="none")
        store.record("m", case="a", dim={"n": 5}, seed=1)
        store.record("m", case="b", shape={"x": (7, 3)})
        with pytest.warns(modelrepo.Notice, match="n"):
            store.record("m", case="c")
        assert [case.inputs["x"].shape for case in store.cases()] == [(5, 3), (7, 3), (1, 3)]


@pytest.mark.parametrize(
    "options, words",
    [
        ({"rtoll": 1}, "unknown option 'rtoll'; this takes target"),
        ({"atol": -1}, "--atol needs a number"),
        ({"atol": [1, 2]}, "takes one value"),
        ({"atol": True}, "needs a value"),
        ({"exact": "no"}, "takes no value"),
        ({"runtime": "nonesuch"}, "nonesuch"),
        ({"case": "a\0b"}, "NUL"),
    ],
)
def test_a_wrong_option_is_named(store, options, words):
    with pytest.raises(modelrepo.Error, match=words):
        store.verify("m", **options)


def test_sql_keeps_values_as_they_are(store):
    values = [2**62, 0.5, "it's \0 é", b"\xff\0", "", b"", None]
    (row,) = store.sql("SELECT ? a, ? b, ? c, ? d, ? e, ? f, ? g", values)
    assert list(row.values()) == values


@pytest.mark.parametrize(
    "query, words",
    [
        ("DELETE FROM model", "read-only"),
        ("SELECT * FROM hazards WHERE model = ?", "takes 1 parameter, not 0"),
        ("SELECT 1 a, 2 a", "one name"),
        ("SELEC", "syntax"),
    ],
)
def test_wrong_sql_is_refused(store, query, words):
    with pytest.raises(modelrepo.Error, match=words):
        store.sql(query)


def test_a_closed_store_is_an_error(store):
    (case,) = store.cases()
    with pytest.raises(modelrepo.Error, match="from within"):
        store.verify("m", runtime=lambda *_: store.close())
    path = case.model
    store.close()
    store.close()
    assert not Path(path).exists()
    for use in (lambda: store.check("m"), lambda: case.inputs, lambda: case.model):
        with pytest.raises(modelrepo.Error, match="the store is closed"):
            use()


def test_each_step_is_a_case_with_the_references_state(make_model):
    make_model("m.onnx", "input x: float32[1]; input s: float32[1]; y = Add(x, s); return y")
    one = np.ones(1, np.float32)
    with modelrepo.Store("models.db") as store:
        store.import_model("m.onnx", target="none")
        store.record("m", inputs={"x": one, "s": one}, state={"y": "s"}, steps=3)
        steps = store.cases("m")
        assert [(s.sample, s.inputs["s"][0], s.references["y"][0]) for s in steps] == [
            (0, 1, 2),
            (1, 2, 3),
            (2, 3, 4),
        ]
        assert [bool(s.compare(3 * one, tolerance="measured")) for s in steps] == [
            False,
            True,
            False,
        ]
        assert "first wrong at step 2" in steps[2].compare(3 * one).report


@pytest.mark.parametrize("parameters", [{"a": 1}, "m"])
def test_parameters_that_are_no_list_are_refused(store, parameters):
    with pytest.raises(modelrepo.Error, match="a list or a tuple"):
        store.sql("SELECT :a", parameters)


def test_what_a_signal_handler_raises_is_not_lost_with_a_result(make_model):
    """As under pytest-timeout. The handler gets its turn only when the failed case is given."""

    def time_out(*_):
        raise TimeoutError

    make_model("m.onnx", "input x: float32[512,512]; t = MatMul(x, x); y = Tanh(t); return y")
    wrong = np.full((512, 512), 9, np.float32)
    before = signal.signal(signal.SIGVTALRM, time_out)
    with pytest.raises(TimeoutError):
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.005)
        modelrepo.verify("m.onnx", inputs=wrong, outputs=wrong)
    signal.signal(signal.SIGVTALRM, before)


def test_an_exit_gets_through_from_a_part_of_the_model(hazardous):
    paths = set()

    def exits_on_parts(path, inputs):
        paths.add(Path(path).read_bytes())
        return overwritten(path, inputs) if len(paths) == 1 else sys.exit(3)

    with pytest.raises(SystemExit):
        modelrepo.verify(hazardous, runtime=exits_on_parts)


def test_a_pass_that_means_little_is_pointed_out(store, make_model):
    graph = "input x: float32[8]; c = Greater(x, 100.0); y = Compress(x, c); return y"
    store.import_model(make_model("empty.onnx", graph))
    store.record("empty", tolerance="measured")
    (doubtful,), (firm,) = store.cases("empty"), store.cases("m")
    with pytest.warns(modelrepo.Notice, match="a pass means little") as caught:
        doubtful.assert_matches(doubtful.references)
    assert caught[0].filename == __file__
    with warnings.catch_warnings(action="error"):
        firm.assert_matches(firm.references)


def test_a_model_without_cases_is_pointed_out_at_the_users_line(store, make_model):
    store.import_model(make_model("bare.onnx", "input x: float32[1]; y = Neg(x); return y"))
    for job in (store.verify, store.cases):
        with pytest.warns(modelrepo.Notice, match="bare:1 has no cases") as caught:
            job()
        assert caught[0].filename == __file__
    with warnings.catch_warnings(action="error"), pytest.raises(ZeroDivisionError):
        store.verify(runtime=lambda *_: 1 / 0)


@pytest.fixture
def decimal_comma(tmp_path, monkeypatch):
    Path("source").write_text('LC_NUMERIC\ndecimal_point ","\ngrouping -1\nEND LC_NUMERIC\n')
    Path("map").write_text("<code_set_name> ASCII\nCHARMAP\n<U002C> \\x2c\nEND CHARMAP\n")
    subprocess.run(["localedef", "--quiet", "-c", "-i", "./source", "-f", "./map", "./comma"])
    monkeypatch.setenv("LOCPATH", str(tmp_path))
    locale.setlocale(locale.LC_NUMERIC, "comma")
    yield
    locale.setlocale(locale.LC_NUMERIC, "C")


def test_numbers_keep_their_point_under_a_decimal_comma(decimal_comma):
    """The model has the scalar 0.5, which the store keeps as text. The outputs are PyTorch's."""
    folder = Path(__file__).parent / "../data/pt2/buffer_write"
    inputs, outputs = (dict(np.load(folder / name)) for name in ("inputs.npz", "outputs.npz"))
    command("import", folder / "model.pt2", "--name", "m", "--db", "plain.db")

    def runtime(path, inputs):
        assert locale.str(0.5) == "0,5"
        return modelrepo.Session(path, unverified=True, max_memory="1.5G").run(inputs)

    with modelrepo.Store("models.db") as store, modelrepo.Store("plain.db") as plain:
        store.import_model(folder / "model.pt2", name="m")
        assert store.sql("SELECT digest FROM version") == plain.sql("SELECT digest FROM version")
        plain.record("m", inputs=inputs, outputs=outputs)
        result = plain.verify("m", runtime=runtime, atol=0.001)
    assert result and result.cases[0].override == "--atol 0.001"
    assert locale.str(0.5) == "0,5"
