#!/bin/sh
# `make test` shows every skip and failure, and counts them. Run from the top folder.
. tests/kit/common.sh
if ! command -v jq >/dev/null; then
    echo "SKIP: jq is not installed"
    exit 77
fi

cat >"$scratch/meson.build" <<'END'
project('totals')
sh = find_program('sh')
test('passes', sh, args: ['-c', 'true'], suite: 'good')
test('absent', sh, args: ['-c', 'exit 77'], suite: 'good')
test('explained', sh, args: ['-c', 'echo "SKIP: no card"; exit 77'], suite: 'good')
test('cases', sh, suite: 'good',
  args: ['-c', 'echo "SKIP: no disk"; echo "100%: Checks: 5, Failures: 0, Errors: 0"'])
test('fails', sh, args: ['-c', 'echo "the cause" >&2; exit 1'])
test('hangs', sh, args: ['-c', 'exec sleep 600'], timeout: 1)
test('bad cases', sh, args: ['-c', 'echo "70%: Checks: 10, Failures: 1, Errors: 2"; exit 1'])
test('leaks', sh, args: ['-c', 'echo "100%: Checks: 2, Failures: 0, Errors: 0"; exit 1'])
END
meson setup "$scratch/build" "$scratch" >/dev/null
output=$scratch/output

tools/run-tests.sh "$scratch/build" --suite good >"$output" || fail "skips failed the run"
expect "$output" '^SKIP: .*absent: no reason given$' '^SKIP: .*explained: no card$' \
    '^SKIP: .*cases: no disk$'
[ "$(tail -n 1 "$output")" = "5 passed, 0 failed, 3 skipped" ] || fail "$(cat "$output")"

! tools/run-tests.sh "$scratch/build" >"$output" || fail "failures did not fail the run"
expect "$output" '^the cause$'
[ "$(tail -n 1 "$output")" = "14 passed, 6 failed, 3 skipped" ] || fail "$(cat "$output")"

! tools/run-tests.sh "$scratch/build" --suite none >"$output" 2>&1 || fail "a run of no tests passed"
