#!/usr/bin/env bash
# Installing from the package and from a clone, and the main job with nothing but what was installed.
source "$(dirname "$0")/../support/lib.sh"

make_in() {
    env -u BUILD -u MAKEFLAGS make -s -C "$@"
}

# A sanitized library cannot be linked into an ordinary program.
needs_plain_build() {
    [[ -z ${SANITIZE:-} ]] || skip
}

# works_from PREFIX
works_from() {
    local examples=$1/share/doc/modelrepo/examples flags
    expect 0 env PATH=/usr/bin:/bin "$examples/demo.sh" "$1/bin"
    out_has '1 passed, 0 failed'

    read -ra flags <<<"$(PKG_CONFIG_PATH=$1/lib/pkgconfig \
        pkg-config --define-variable=prefix="$1" --cflags --libs modelrepo)"
    cc -std=c99 -Wall -Werror -o main_job "$examples/main_job.c" "${flags[@]}"
    LD_LIBRARY_PATH=$1/lib expect 0 ./main_job api.db "$examples/two_branch.onnx" fixed.onnx
    out_has 'stale-read'
    out_has 'case default passed'
    expect 0 "$1/bin/modelrepo" check fixed.onnx
}

test_the_package_installs_and_works() {
    needs_plain_build
    command -v dpkg-shlibdeps >/dev/null || skip
    make_in "$ROOT" deb BUILD="${BUILD#"$ROOT"/}"
    expect 0 dpkg-deb --field "$BUILD"/modelrepo_*.deb Depends
    out_has libsqlite3
    # Into a root of its own, which has none of the packages that it depends on.
    mkdir -p root/var/lib/dpkg
    PATH=$PATH:/usr/sbin:/sbin dpkg --root="$PWD/root" --log=/dev/null --force-depends \
        --force-not-root --install "$BUILD"/modelrepo_*.deb
    works_from "$PWD/root/usr"
    zcat root/usr/share/man/man1/modelrepo.1.gz >page
    has page '.SS "verify'
    if command -v groff >/dev/null; then equal "$(groff -man -ww -z page 2>&1)" ''; fi

    modelrepo import "$EXAMPLE"
    # shellcheck source=/dev/null
    source root/usr/share/bash-completion/completions/modelrepo
    complete_line() { COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)) && _modelrepo && echo "${COMPREPLY[*]}"; }
    equal "$(complete_line modelrepo imp)" import
    equal "$(complete_line modelrepo check --pro)" --prove
    equal "$(complete_line modelrepo check tw)" two_branch
}

# Only what is committed reaches the clone. It is built without optimisation, to be quick.
test_a_clone_builds_installs_and_works() {
    needs_plain_build
    [[ -e $ROOT/.git ]] || skip
    git clone -q "file://$ROOT" clone
    make_in clone install CFLAGS=-O0 DESTDIR="$PWD/staged" PREFIX=/opt/modelrepo >/dev/null
    mv staged installed
    works_from "$PWD/installed/opt/modelrepo"
    make_in clone uninstall DESTDIR="$PWD/installed" PREFIX=/opt/modelrepo
    equal "$(find installed ! -type d)" ''
}

test_only_the_public_functions_are_exported() {
    needs_plain_build
    equal "$(nm -D --defined-only "$BUILD/libmodelrepo.so" | awk '{print $3}' | sort)" \
        "$(grep -oE '^MR_API \w+ \w+' "$ROOT/include/modelrepo.h" | awk '{print $3}' | sort)"
    equal "$(nm -g --defined-only "$BUILD/libmodelrepo.a" | awk 'NF == 3 && $3 !~ /^mr_/')" ''
}

run_tests
