# shellcheck shell=sh
# Running the kit's parts under time limits, and writing the report. Sourced by `run`.

started=$(date +%s)
summary='' passed=0 failed=0 skipped=0 running=''

# Usage: report_open FILE. Also makes the folders $work and $stores, which last until we exit.
report_open() {
    report=$1
    true >"$report" || exit 2
    work=$(mktemp -d) || exit 2
    trap 'rm -rf "$work" ${stores:+"$stores"}' EXIT
    trap interrupted HUP INT TERM
    stores=$(mktemp -d /dev/shm/concordia-kit-XXXXXX) || exit 2
}

say() {
    printf '%s\n' "$@" | tee -a "$report"
}

interrupted() {
    [ -z "$running" ] || kill "$running"
    wait
    say "" "Interrupted."
    exit 1
}

elapsed() {
    echo $(($(date +%s) - started))
}

# The parts that follow end within so many seconds of the start, so that hangs in one stage cannot
# take the time of the next.
stage_ends_at() {
    stage_end=$1
}

# Usage: record NAME SECONDS_TAKEN OUTCOME
record() {
    case $3 in
    ok*) passed=$((passed + 1)) ;;
    skipped*) skipped=$((skipped + 1)) ;;
    *) failed=$((failed + 1)) ;;
    esac
    summary=$(printf '%s\n  %-44s %4s s  %s' "$summary" "$1" "$2" "$3")
}

# Usage: outcome EXIT_STATUS SECONDS_TAKEN LIMIT
outcome() {
    skips=$(grep -ac '^SKIP: ' "$work/output")
    if [ "$1" = 77 ] || { [ "$1" = 0 ] && ! grep -aqv '^SKIP: ' "$work/output"; }; then
        echo skipped
    elif [ "$1" = 0 ]; then
        if [ "$skips" = 0 ]; then echo ok; else echo "ok, with skips: $skips"; fi
    elif [ "$2" -ge "$3" ]; then
        echo "TIMED OUT"
    else
        echo "FAILED with status $1"
    fi
}

# Usage: part NAME SECONDS [VARIABLE=VALUE...] COMMAND...
# Multiplies SECONDS by $patience, and finds libraries in $library_path. Returns COMMAND's status.
part() {
    name=$1 limit=$(($2 * ${patience:?})) begun=$(elapsed)
    shift 2
    left=$((stage_end * patience - begun))
    [ "$limit" -le "$left" ] || limit=$left
    say "" "==== $name"
    if [ "$limit" -le 0 ]; then
        say "No time was left."
        record "$name" 0 "NOT RUN, for lack of time"
        return 1
    fi

    # To a file, and in the background: neither a stray child nor a signal finds us blocked.
    rm -f "$work/output" "$stores"/*
    timeout --kill-after=3 "$limit" env LD_LIBRARY_PATH="${library_path:?}" "$@" \
        </dev/null >"$work/output" 2>&1 &
    running=$!
    status=0
    wait "$running" || status=$?
    running=''

    # cuBLAS looks up hundreds of calls, and softgpu names each one that it lacks.
    [ "$status" != 0 ] || sed -i '/^softgpu: .*lacks cu/d' "$work/output"
    taken=$(($(elapsed) - begun))
    result=$(outcome "$status" "$taken" "$limit")
    tee -a "$report" <"$work/output"
    say "---- $result"
    record "$name" "$taken" "$result"
    return "$status"
}

# Exits, with 1 if any part failed.
report_close() {
    say "" "==== Summary, after $(elapsed) s$summary" "$passed passed, $failed failed, $skipped skipped"
    echo "The report is in $report" >&2
    exit $((failed > 0))
}
