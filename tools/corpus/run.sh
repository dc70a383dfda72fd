#!/bin/sh
# Runs concordia-corpus on the toolkit's libraries, or where it lacks any, on those of NVIDIA's
# wheels. Usage, from the top folder: run.sh BUILD_DIR [OPTION...]
set -eu
. tools/need.sh
folder=$1
shift
names='cublas cublasLt cufft curand cusparse cusolver'

# Prints the path of a library of the toolkit at $root.
library() {
    for path in "$root"/lib*/"lib$1".so.[0-9]* "$root"/lib/*-linux-gnu/"lib$1".so.[0-9]*; do
        [ -e "$path" ] && echo "$path" && return 0
    done
    return 1
}

is_complete() {
    for name in $names; do
        library "$name" >/dev/null || return 1
    done
    [ -x "$root/bin/ptxas" ]
}

fetch() {
    set -- nvidia-cublas==13.1.0.3 nvidia-cufft==12.0.0.61 nvidia-curand==10.4.0.35 \
        nvidia-cusparse==12.6.3.3 nvidia-cusolver==12.0.4.66 nvidia-cuda-nvcc==13.0.88
    echo "Found no toolkit with all its libraries. Unpacking 1.5 GB into $root: $*"
    trap 'rm -rf "$root.partial"' EXIT
    unpack_wheels "$root.partial" "$@" || die "cannot fetch NVIDIA's wheels"
    rm -rf "$root"
    mv "$root.partial/nvidia/cu13" "$root"
}

root=$(tools/find-cuda.sh "$PWD/build")
is_complete || root=build/cuda-libraries
is_complete || fetch

"$root/bin/ptxas" --version | grep release
for name in $names; do
    set -- "$@" "$(library "$name")"
done
"$folder/tools/corpus/concordia-corpus" --ptxas "$root/bin/ptxas" "$@"
