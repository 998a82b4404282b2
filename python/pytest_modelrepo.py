"""The pytest plugin: a test that takes `modelrepo_case` runs once for each stored case.

It stands outside the package, so that other tests do not pay for loading NumPy and the library.
"""

import copy
import os
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from modelrepo import Case

_CASES = pytest.StashKey[list["Case"]]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("modelrepo").addoption(
        "--modelrepo-db",
        metavar="FILE",
        help="the store whose cases modelrepo_case gives; else $MODELREPO_DB, else models.db",
    )


def _stored_cases(config: pytest.Config) -> list["Case"]:
    import modelrepo

    name = config.getoption("modelrepo_db") or os.environ.get("MODELREPO_DB") or "models.db"
    try:
        store = modelrepo.Store(config.invocation_params.dir / name, create=False)
        config.add_cleanup(store.close)
        cases = store.cases()
    except modelrepo.Error as error:
        raise pytest.Collector.CollectError(f"--modelrepo-db: {error}") from None
    if not cases:  # pytest would skip the test, which looks like a pass
        raise pytest.Collector.CollectError(f"{name} has no cases; see 'modelrepo record --help'")
    return cases


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "modelrepo_case" in metafunc.fixturenames:
        stash = metafunc.config.stash
        if _CASES not in stash:
            stash[_CASES] = _stored_cases(metafunc.config)
        metafunc.parametrize("modelrepo_case", stash[_CASES], ids=repr, indirect=True)


@pytest.fixture
def modelrepo_case(request: pytest.FixtureRequest) -> "Case":
    """A stored case, with `model`, `inputs`, `references` and `assert_matches(outputs)`."""
    case: Case = request.param
    return copy.copy(case)  # so that its arrays are the test's own, and go with it
