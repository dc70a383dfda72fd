#!/bin/sh
# The GPU kit ends a part that hangs, keeps its output, and carries on. Run from the top folder.
. tests/kit/common.sh
report=$scratch/report

status=0
sh -s "$report" >/dev/null 2>&1 <<'END' || status=$?
. tools/gpu-kit/report.sh
report_open "$1"
patience=1 library_path=/nowhere
stage_ends_at 600
part hangs 5 sh -c 'trap "" TERM; echo first words; sleep 600'
part fails 100 sh -c 'exit 3'
part absent 100 echo 'SKIP: no card'
part works 100 printf 'a figure\nSKIP: no disk\n'
stage_ends_at 1
part late 100 true
report_close
END
[ $status = 1 ] || fail "the status is $status"
expect "$report" '^first words$' '^  hangs .* TIMED OUT$' '^  fails .* FAILED with status 3$' \
    '^  absent .* skipped$' '^  works .* ok, with skips: 1$' '^  late .* NOT RUN' \
    '^1 passed, 3 failed, 1 skipped$'
