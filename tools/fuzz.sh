#!/bin/sh
# Builds the targets of tests/fuzz with libFuzzer, and runs each for a while.
# Usage, from the top folder: fuzz.sh FOLDER SECONDS [TARGET...]
set -eu
. tools/need.sh
folder=$1 seconds=$2
shift 2
clang=${CLANG:-clang-14}

need_packages "$clang=$clang"
resources=$("$clang" -print-resource-dir)
need_packages "$resources/lib=libclang-rt-${clang#clang-}-dev"
CC=$clang NINJA_TARGET=fuzzers tools/build.sh "$folder" -Dfuzz=true -Db_lundef=false \
    -Db_sanitize=address,undefined -Dc_args='-fsanitize=fuzzer-no-link -fno-sanitize-recover=all'

if [ $# = 0 ]; then
    for program in "$folder"/tests/fuzz/fuzz_*; do
        [ -d "$program" ] || set -- "$@" "${program##*fuzz_}"
    done
fi

for name; do
    # What it discovers is kept for the next run.
    found=$folder/found/$name log=$folder/$name.log inputs=tests/fuzz/inputs/$name
    mkdir -p "$found"
    [ -d "$inputs" ] || inputs=
    if ! "$folder/tests/fuzz/fuzz_$name" -max_total_time="$seconds" -timeout=60 \
        -artifact_prefix="$folder/$name-" "$found" tests/image/fixtures ${inputs:+"$inputs"} \
        >"$log" 2>&1; then
        tail -n 60 "$log"
        die "$name failed. Once it is mended, keep that input in tests/fuzz/inputs/$name/."
    fi
    echo "fuzz: $name: $(tail -n 1 "$log")"
done
