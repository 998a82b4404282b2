"""Works out the draws of test_random.sh as docs/operators.md states them, and their moments."""

import sys

import numpy as np


def splitmix(seed: int, count: int) -> np.ndarray:
    z = np.uint64(seed) + np.arange(1, count + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ z >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ z >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return z ^ z >> np.uint64(31)


def fractions(seed: float, count: int = 1000, bits: int = 53) -> np.ndarray:
    state = seed if isinstance(seed, int) else int(np.float32(seed).view(np.uint32))
    return (splitmix(state, count) >> np.uint64(64 - bits)).astype(np.float64) / 2.0**bits


x = np.load(sys.argv[1]).ravel()
y = {name: array.ravel() for name, array in np.load(sys.argv[2]).items()}
assert splitmix(1234567, 1)[0] == 6457827717110365317  # as its authors' program gives

np.testing.assert_array_equal(y["u"], (4 * fractions(1.0, bits=24) - 1).astype(np.float32))
first, second = fractions(2.0, 2000).reshape(-1, 2).T
normal = np.sqrt(-2 * np.log(1 - first)) * np.cos(2 * np.pi * second)
np.testing.assert_allclose(y["n"], 2 + 3 * normal, atol=1e-12)
assert abs(y["n"].mean() - 2) < 0.3 and abs(y["n"].std() - 3) < 0.3
np.testing.assert_array_equal(y["b"], fractions(3.0) < y["s"])
chances = np.exp([0, 1, -1]) / np.exp([0, 1, -1]).sum()
np.testing.assert_array_equal(y["m"], np.searchsorted(chances.cumsum(), fractions(4.0), "right"))
np.testing.assert_allclose(np.bincount(y["m"]) / 1000, chances, atol=0.05)
np.testing.assert_array_equal(y["kept"], fractions(5) >= 0.25)
np.testing.assert_allclose(y["d"], x * y["kept"] / 0.75, rtol=1e-6)
