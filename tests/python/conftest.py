import subprocess

import numpy as np
import pytest

import modelrepo

pytest_plugins = ["pytester"]


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def make_model():
    def make(path, graph):
        subprocess.run(["mkmodel", path, graph], check=True)
        return path

    return make


@pytest.fixture
def x():
    return np.array([[-1, 2, -3], [4, -5, 6]], dtype=np.float32)


@pytest.fixture
def hazardous(make_model):
    """Gives relu(-x) - x, unless Relu overwrites t."""
    graph = "input x: float32[2,3]; t = Neg(x); r = Relu(t); y = Add(r, t); return y"
    return make_model("m.onnx", graph)


@pytest.fixture
def store(hazardous, x):
    """Has the model repaired, with one case."""
    with modelrepo.Store("models.db") as store:
        store.import_model(hazardous)
        store.fix("m")
        store.record("m", inputs={"x": x})
        yield store
