#!/bin/sh
# Runs meson's tests, lists what was skipped, and ends with the totals.
# Usage: run-tests.sh BUILD_DIR [MESON_TEST_ARGUMENT...]
set -eu
folder=$1
shift
log=$folder/meson-logs/testlog.json

rm -f "$log"
status=0
meson test -C "$folder" --print-errorlogs "$@" || status=$?
if [ ! -s "$log" ]; then
    echo "$0: no test ran" >&2
    exit 1
fi
jq --raw-output --slurp --from-file "$(dirname "$0")/test-totals.jq" "$log"
exit "$status"
