#!/usr/bin/env bash
# The wheel, installed in a new virtual environment that borrows only the peers' packages.
source "$(dirname "$0")/../support/lib.sh"

installed=$(mktemp -d)
trap 'rm -rf "$installed"' EXIT

site_of() { "$1" -c 'import sysconfig; print(sysconfig.get_path("purelib"))'; }

use_wheel() {
    needs_peers
    if [[ ! -x $installed/bin/modelrepo ]]; then
        "$PYTHON" -m venv --without-pip "$installed"
        "$PYTHON" -m pip --python "$installed/bin/python" install --quiet --no-deps \
            --disable-pip-version-check "$BUILD"/wheel/*.whl
        site_of "$PYTHON" >"$(site_of "$installed/bin/python")/peers.pth"
    fi
    PATH=$installed/bin:$PATH
}

run_pytest() {
    use_wheel
    python -m pytest --quiet --tb=short -p no:cacheprovider --basetemp "$PWD/scratch" "$ROOT/tests/python/$1"
}

test_the_store() { run_pytest test_store.py; }
test_sessions() { run_pytest test_session.py; }
test_the_plugin() { run_pytest test_plugin.py; }

test_the_example_in_the_manual_runs() {
    use_wheel
    cp "$EXAMPLE" .
    awk '/^```/ { on = $0 == "```python" && !done++; next } on' "$ROOT/docs/python.md" >example.py
    expect 0 python example.py
    out_has 'stale-read'
    out_has '1 passed, 0 failed'
}

test_the_wheel_carries_its_libraries() {
    use_wheel
    local site
    site=$(site_of python)
    equal "$(command -v modelrepo)" "$installed/bin/modelrepo"
    expect 1 modelrepo check "$EXAMPLE"
    ldd "$site/modelrepo/libmodelrepo.so" "$site/modelrepo/modelrepo" |
        awk -v site="$site" '/=>/ && index($3, site) != 1 { print $1 }' | sort -u >outside
    equal "$(grep -Ev '^lib(c|m|z|resolv|pthread|dl|rt|gcc_s)\.so' outside || true)" ''
}

test_the_wheel_carries_the_licence_of_each_library() {
    use_wheel
    local site library text
    site=$(site_of python)
    cd "$site"/modelrepo-*.dist-info/licenses || return
    for library in "$site"/modelrepo.libs/*; do
        library=${library##*/}
        grep -qi copyright "${library/-????????./.}.copyright" || fail "$library has no licence"
    done
    grep -ohP 'common-licenses/[\w.+-]*\w' ./*.copyright | sort -u | while read -r text; do
        [[ -s $text ]] || fail "$text is referred to, but missing"
    done
}

test_the_command_ends_quietly_when_its_reader_does() {
    use_wheel
    expect 0 modelrepo import "$EXAMPLE"
    { modelrepo sql 'SELECT * FROM tensor a, tensor b, tensor c' 2>said || echo $? >status; } | head -n 1
    equal "$(cat status said)" 141
}

test_a_missing_system_package_is_named() {
    PKG_CONFIG_LIBDIR=$PWD PKG_CONFIG_PATH='' expect 1 "$ROOT/packaging/deps.sh" --check
    err_has 'libsqlite3-dev'
    err_lacks 'cmocka'
}

run_tests
