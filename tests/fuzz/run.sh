#!/usr/bin/env bash
# run.sh PROGRAM keep|fresh 'SEED_PATTERNS' [LIBFUZZER_OPTION...]
# Runs one fuzzer and prints one line, or the end of its log if it found something. With "keep",
# the corpus in PROGRAM.corpus grows from run to run.
set -euo pipefail
shopt -s nullglob

program=$1 mode=$2 patterns=$3
shift 3

# The targets write a file for each input, which is quickest in memory.
scratch=$(mktemp -d -p /dev/shm 2>/dev/null || mktemp -d)
trap 'rm -rf "$scratch"' EXIT
corpus=$program.corpus
[[ $mode == keep ]] || corpus=$scratch/corpus
mkdir -p "$corpus" "$scratch/seeds"

# Many seeds share a name, so each keeps its folders.
# shellcheck disable=SC2086 # the patterns are meant to expand
cp --parents --no-preserve=mode -t "$scratch/seeds" $patterns

if TMPDIR=$scratch "$program" -max_len=8192 -timeout=25 -rss_limit_mb=4096 -print_final_stats=1 \
    -artifact_prefix="$program-" "$@" "$corpus" "$scratch/seeds" >"$program.log" 2>&1; then
    echo "[       OK ] ${program##*/}: $(grep -m1 '^Done' "$program.log")"
else
    tail -n 60 "$program.log"
    echo "[  FAILED  ] ${program##*/}"
    exit 1
fi
