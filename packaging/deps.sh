#!/bin/sh
# Installs what is missing to build and test modelrepo. usage: deps.sh [DEBIAN-PACKAGE...]
# Further packages, such as the linters, are installed in the same way. With --check, it only says
# what the build lacks.
set -eu

# Each line: the Debian package, how to tell that it is there, and what it is elsewhere.
needs='
build-essential    command:cc              a C11 compiler (GCC or Clang)
make               command:make            GNU make
pkg-config         command:pkg-config      pkg-config
protobuf-compiler  command:protoc          the protobuf compiler, protoc
protobuf-c-compiler command:protoc-gen-c   its plug-in from protobuf-c
libprotobuf-c-dev  library:libprotobuf-c   protobuf-c
libsqlite3-dev     library:sqlite3         SQLite 3.40 or later
libcurl4-openssl-dev library:libcurl       libcurl
libssl-dev         library:libcrypto       libcrypto, from OpenSSL
libjansson-dev     library:jansson         Jansson
zlib1g-dev         library:zlib            zlib
libsleef-dev       library:sleef           SLEEF
libxxhash-dev      library:libxxhash       xxHash
libcmocka-dev      library:cmocka          cmocka (tests)
sqlite3            command:sqlite3         the sqlite3 shell (tests)
jq                 command:jq              jq (tests)
git                command:git             git (tests)
libonnx-testdata   folder:/usr/share/libonnx-testdata  the ONNX test data (tests; optional)
'

present() {
    case $1 in
    command:*) command -v "${1#*:}" >/dev/null ;;
    library:*) pkg-config --exists "${1#*:}" 2>/dev/null ;;
    folder:*) [ -d "${1#*:}" ] ;;
    package:*) dpkg-query -W -f '${Status}' "${1#*:}" 2>/dev/null | grep -q 'ok installed' ;;
    esac
}

check=
if [ "${1-}" = --check ]; then
    check=yes
    needs=$(echo "$needs" | grep -v '(tests')
    shift
fi
for package; do
    needs="$needs$package package:$package $package
"
done

packages=
descriptions=
while read -r package probe description; do
    if [ -n "$package" ] && ! present "$probe"; then
        packages="$packages $package"
        descriptions="$descriptions  $description
"
    fi
done <<EOF
$needs
EOF

if [ -z "$packages" ]; then
    echo 'Everything that is needed is installed.'
    exit
fi
if [ "$check" ]; then
    printf 'Building modelrepo needs these, with their headers:\n%sOn Debian: apt-get install%s\n' \
        "$descriptions" "$packages" >&2
    exit 1
fi
if ! command -v apt-get >/dev/null; then
    printf 'This system has no apt-get. Install these, with their headers, and run make:\n%s' \
        "$descriptions" >&2
    exit 1
fi

as_root=
[ "$(id -u)" = 0 ] || as_root=sudo
echo "Installing what is missing: ${as_root:+sudo }apt-get install$packages"
$as_root apt-get update -qq
# shellcheck disable=SC2086 # a list of words
$as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $packages
