#!/usr/bin/env bash
# pip install git+URL, of the last commit, in a new virtual environment.
source "$(dirname "$0")/../support/lib.sh"

test_pip_installs_from_a_git_url() {
    local example=$EXAMPLE url=git+file://$ROOT
    unset BUILD MAKEFLAGS MAKELEVEL
    python3 -m venv venv
    PKG_CONFIG_LIBDIR=$PWD PKG_CONFIG_PATH='' expect 1 venv/bin/pip install "$url"
    err_has 'libsqlite3-dev'

    expect 0 venv/bin/pip install "$url" pytest
    expect 0 venv/bin/modelrepo import "$example" --fix --record
    cat >test_engine.py <<'END'
import modelrepo

def test_engine(modelrepo_case):
    modelrepo_case.assert_matches(modelrepo.Session(modelrepo_case.model).run(modelrepo_case.inputs))
END
    expect 0 venv/bin/pytest test_engine.py
    out_has '1 passed'
}

run_tests
