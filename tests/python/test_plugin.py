from pathlib import Path

import numpy as np
import pytest

import modelrepo

TESTS = """
import numpy as np
import modelrepo

def test_right(modelrepo_case):
    modelrepo_case.assert_matches(modelrepo.Session(modelrepo_case.model).run(modelrepo_case.inputs))

def test_overwritten(modelrepo_case):
    modelrepo_case.assert_matches({"y": 2 * np.maximum(-modelrepo_case.inputs["x"], 0)})
"""


@pytest.mark.parametrize("workers", [[], ["-n", "2"]])
def test_each_case_and_sample_is_a_test(store, x, workers, request):
    Path("samples").mkdir()
    np.save("samples/0.npy", -abs(x))
    np.save("samples/1.npy", x)
    store.record("m", case="set", inputs="samples")
    expected = str(store.verify("m", case="default", outputs=2 * np.maximum(-x, 0)).cases[0])
    path = Path("models.db").resolve()

    pytester = request.getfixturevalue("pytester")
    pytester.makepyfile(TESTS)
    result = pytester.runpytest_subprocess(f"--modelrepo-db={path}", "-rf", *workers)
    result.assert_outcomes(passed=4, failed=2)
    assert all(line.strip() in result.stdout.str() for line in expected.splitlines())
    assert "test_overwritten[m:2/set/1]" in result.stdout.str()


def test_no_cases_is_no_pass(pytester, make_model):
    pytester.makepyfile(TESTS)
    result = pytester.runpytest()
    assert result.ret != 0 and "models.db" in result.stdout.str()
    with modelrepo.Store("models.db") as store:
        store.import_model(make_model("m.onnx", "input x: float32[1]; y = Neg(x); return y"))
    result = pytester.runpytest()
    assert result.ret != 0 and "has no cases" in result.stdout.str()
