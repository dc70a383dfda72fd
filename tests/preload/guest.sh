#!/bin/sh
# The preload library as a guest: programs see what they see without it.
# Usage: guest.sh CASE PRELOAD CLIENT MOCKS
set -eu
case=$1 preload=$2 client=$3 mocks=$4
# meson puts the mock driver on the loader's path too, in no fixed order.
driver_path=${client%/*}/../../tools/softgpu server=${client%/*}/server
unset LD_LIBRARY_PATH CONCORDIA_STRICT

# shellcheck source=tests/preload/common.sh
. "${0%/*}/common.sh"

# Whatever the runtime may make is made here.
mkdir "$scratch/home"
export CONCORDIA_STORE="$scratch/home/store"

# Of several processes that use the GPU at once, only one gets the store, and the others say so.
sharing_a_store() {
    status=0
    "$@" >"$scratch/output" 2>&1 || status=$?
    grep -v '^concordia: automatic mode cannot protect this program: .* writer' "$scratch/output"
    return $status
}

# unchanged LAST_LINE COMMAND...: the preload makes no difference to a command that ends so, whether
# it is alone or on either side of another library that hooks dlsym.
unchanged() {
    last_line=$1
    shift
    for other in "$mocks/librival.so" ''; do
        env LD_PRELOAD="$other" "$@" >"$scratch/alone" 2>&1 || echo "exit status $?" >>"$scratch/alone"
        [ "$(tail -n 1 "$scratch/alone")" = "$last_line" ] || { cat "$scratch/alone" && exit 1; }
        for libraries in "$preload${other:+:$other}" ${other:+"$other:$preload"}; do
            rm -rf "${scratch:?}"/home/* "${stores:?}"/*
            expect "$(cat "$scratch/alone")" sharing_a_store env LD_PRELOAD="$libraries" "$@"
        done
    done
}

# inert LAST_LINE COMMAND...: the same for a command that stays off the GPU, and it leaves no file.
inert() {
    last_line=$1
    shift
    unchanged "$last_line" env HOME="$scratch/home" XDG_CACHE_HOME="$scratch/home" "$@"
    expect "$scratch/home" find "$scratch/home"
}

use_driver() {
    export LD_LIBRARY_PATH="$driver_path" CONCORDIA_EVERY=1 CONCORDIA_SIZE=8M
    export CONCORDIA_STORE="$stores/store"
    export ASAN_OPTIONS=verify_asan_link_order=0:detect_leaks=0
}

# Copies the preload to the scratch folder's lib/, where it finds only the runtime that we choose.
move_preload() {
    mkdir "$scratch/lib"
    cp "$preload" "$scratch/lib/preload.so"
    preload=$scratch/lib/preload.so
}

needed() {
    readelf -d "$preload" | sed -n 's/.*(NEEDED).*\[\(.*\)\]/\1/p' | grep -vx libdl.so.2
}

exports_besides_the_drivers() {
    nm -D --defined-only "$preload" | awk '$2 != "A" { print $3 }' |
        grep -v '^cu[A-Z][A-Za-z0-9_]*@CONCORDIA_DRIVER$'
}

test_symbols() {
    expect libc.so.6 needed
    expect "$(lines dlclose dlopen dlsym)" exports_besides_the_drivers
}

test_programs() {
    # shellcheck disable=SC2016 # the inner shell expands them
    inert 0 sh -c 'echo a b | tr a-z A-Z; (exit 3) || echo $?; ls /proc/self/fd /proc/self/task/*/fd | wc -l
        sh -c "kill -PIPE \$\$" || echo $?
        grep -c -e libcuda -e "libconcordia\.so" /proc/$$/maps || :'
    inert 'driver 0, runtime 0' "$client" forks
}

test_python() {
    command -v python3 >/dev/null || skip "there is no python3"
    python=$(python3 -c 'import sys; print(sys.executable)')
    inert 'mapped: []' "$python" -B "${0%/*}/guest.py"
    use_driver
    unchanged '([0, 0, 0, 0, 0, 0, 0], 6)' "$python" -B "${0%/*}/guest.py" gpu
}

test_server() {
    inert 'done' "$server" nobody
    use_driver
    unchanged 'done' "$server" workers
    unchanged 'done' "$server" parent
}

test_lookups() {
    "$client" lookups "$mocks" >"$scratch/alone"
    expect 'libc getppid: found, no error' tail -n 1 "$scratch/alone"
    expect "$(cat "$scratch/alone")" env LD_PRELOAD="$preload" "$client" lookups "$mocks"
}

# chain LIBRARY...: with these preloaded, each of the others is called just as it is without ours.
chain() {
    others=$(lines "$@" | grep -vxF "$preload" | paste -sd:)
    all=$(lines "$@" | paste -sd:)
    expect "$(env LD_PRELOAD="$others" "$client" lookups "$mocks")" \
        env LD_PRELOAD="$all" "$client" lookups "$mocks"

    env LD_PRELOAD="$all" "$client" calls "$mocks" >"$scratch/calls"
    expect "$(env LD_PRELOAD="$others" "$client" calls "$mocks")" grep -v ^hook "$scratch/calls"
    expect "$(lines 'hook cuMemFree_v2' 'hook cuMemFreeHost' 'hook cuCtxSynchronize')" \
        grep ^hook "$scratch/calls"
    expect $(($# - 1)) grep -c getppid "$scratch/calls"
}

test_neighbours() {
    move_preload
    cp "$mocks/libconcordia.so.0" "$scratch/lib"
    rival=$mocks/librival.so neighbour=$mocks/libneighbour.so
    for other in "$rival" "$neighbour"; do
        chain "$preload" "$other"
        chain "$other" "$preload"
    done
    chain "$preload" "$rival" "$neighbour"
    chain "$preload" "$neighbour" "$rival"
    chain "$rival" "$preload" "$neighbour"
    chain "$neighbour" "$preload" "$rival"
    chain "$rival" "$neighbour" "$preload"
    chain "$neighbour" "$rival" "$preload"
}

# calls [VARIABLE=VALUE...]: three driver calls under the preload.
calls() {
    env LD_PRELOAD="$preload" "$@" "$client" calls "$mocks"
}

test_finding_the_runtime() {
    move_preload
    hooked=$(lines 'hook cuMemFree_v2' 'export cuMemFree_v2' 'hook cuMemFreeHost' \
        'export cuMemFreeHost' 'hook cuCtxSynchronize' 'resolved cuCtxSynchronize')
    expect "$hooked" calls LD_LIBRARY_PATH="$mocks"

    # Each place wins over those before it, where a runtime now lies that would refuse.
    mkdir -p "$scratch/far/away"
    cp "$mocks/libother-build.so" "$scratch/far/libconcordia.so.0"
    cp "$mocks/libconcordia.so.0" "$scratch"
    expect "$hooked" calls LD_LIBRARY_PATH="$scratch/far"
    mv "$scratch/libconcordia.so.0" "$scratch/lib"
    cp "$mocks/libother-build.so" "$scratch/libconcordia.so.0"
    expect "$hooked" calls

    ln -s "$preload" "$scratch/far/away/link.so"
    expect "$hooked" calls LD_PRELOAD="$scratch/far/away/link.so"
    (cd "$scratch" && expect "$hooked" calls LD_PRELOAD=lib/preload.so)

    cp "$mocks/libother-build.so" "$scratch/lib/libconcordia.so.0"
    expect "$hooked" calls LD_PRELOAD="$preload:$mocks/libconcordia.so.0"
}

# refused CAUSE: it is said once, and the calls go through unless that is forbidden.
refused() {
    said="concordia: cannot attach the runtime: $1"
    expect "$(lines "$said; CUDA calls are not hooked" 'export cuMemFree_v2' \
        'export cuMemFreeHost' 'resolved cuCtxSynchronize')" calls CONCORDIA_STRICT=0
    expect "$(lines "$said; CONCORDIA_STRICT ends the program" 'exit status 1')" \
        calls CONCORDIA_STRICT=1
}

test_lacking_the_runtime() {
    move_preload
    runtime=$(realpath "$scratch")/lib/libconcordia.so.0
    if /sbin/ldconfig -p | grep -qF libconcordia.so.0; then
        echo "SKIP: a runtime is installed on this machine, so none can be missing"
    else
        refused 'libconcordia.so.0: cannot open shared object file: No such file or directory'
    fi
    : >"$runtime"
    refused "$runtime: file too short"
    for library in libother-build.so libneighbour.so; do
        cp "$mocks/$library" "$runtime"
        refused "$runtime is from another build than the preload library"
    done
}

"test_$case"
