#!/usr/bin/env bash
# Runs test programs and scripts side by side from the top of the tree, shows the output of those
# that fail, and ends with "N passed, N failed". usage: run.sh TEST...
#
# Tests report each case as cmocka does. A program that dies, or reports no case, is a failure.
# So is a skipped case if NO_SKIPS is set.
set -euo pipefail

logs=$(mktemp -d)
trap 'rm -rf "$logs"' EXIT
export logs
# A sanitizer would otherwise exit with 1, which a test could take for findings.
export ASAN_OPTIONS=exitcode=99:${ASAN_OPTIONS:-} UBSAN_OPTIONS=exitcode=99:${UBSAN_OPTIONS:-}

run_one() {
    local test=$1 log status=0 started=$SECONDS passed failed skipped
    log=$(mktemp -p "$logs" log.XXXXXX)
    local command=("$test")
    [[ $test != *.sh ]] || command=(bash "$test")
    timeout --kill-after=10 "${TEST_TIMEOUT:-600}" "${command[@]}" >"$log" 2>&1 </dev/null || status=$?

    count() { grep -aE "^\[ +$1 +\] [^ ]+\$" "$log" | sort -u | wc -l; }
    passed=$(grep -acE '^\[ +OK \] ' "$log" || true)
    failed=$(count FAILED || true)
    skipped=$(count SKIPPED || true)
    if [[ -n ${NO_SKIPS:-} ]]; then failed=$((failed + skipped)) skipped=0; fi
    if ((failed == 0 && (status != 0 || passed + skipped == 0))); then failed=1; fi
    echo "$passed $failed $skipped" >"$log.counts"

    local name=tests/${test##*tests/}
    if ((failed == 0)); then
        printf 'ok    %-52s %4d passed %4d s\n' "$name" "$passed" $((SECONDS - started))
    else
        printf 'FAIL  %s (exit %d)\n%s\n' "$name" "$status" \
            "$(grep -avE '^\[ +(RUN|OK) +\]' "$log" | tail -n 60 | sed 's/^/      /')"
    fi
}
export -f run_one

if (($# == 0)); then
    echo 'no test was selected' >&2
    exit 2
fi
# shellcheck disable=SC2016 # the inner shell expands it
printf '%s\0' "$@" | xargs -0 -n 1 -P "${TEST_JOBS:-$(nproc)}" bash -c 'run_one "$1"' _

cat "$logs"/*.counts | awk '
    { passed += $1; failed += $2; skipped += $3 }
    END {
        printf "%d passed, %d failed%s\n", passed, failed, skipped ? ", " skipped " skipped" : ""
        exit failed > 0
    }'
