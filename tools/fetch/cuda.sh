#!/bin/sh
# Unless this machine has CUDA's headers and an NVRTC that suits its driver, unpacks them from
# NVIDIA's wheels into build/cuda. Run it from the top folder.
set -eu
. tools/need.sh

# The newest CUDA whose code the installed driver can load. CUDA 13 came with driver 580.
usable_major() {
    driver=$(cat /sys/module/nvidia/version 2>/dev/null ||
        nvidia-smi --query-gpu=driver_version --format=csv,noheader 2>/dev/null) || true
    if [ "${driver%%.*}" -lt 580 ] 2>/dev/null; then echo 12; else echo 13; fi
}

toolkit_suits() {
    root=$(tools/find-cuda.sh build) || return 1
    for library in "$root"/lib*/libnvrtc.so.1[2-"${major#1}"] \
        "$root"/lib/*-linux-gnu/libnvrtc.so.1[2-"${major#1}"]; do
        [ ! -e "$library" ] || return 0
    done
    return 1
}

major=$(usable_major)
if toolkit_suits; then
    exit 0
fi
case $major in
12) set -- nvidia-cuda-runtime-cu12==12.9.79 nvidia-cuda-nvrtc-cu12==12.9.86 ;;
13) set -- nvidia-cuda-runtime==13.0.96 nvidia-cuda-nvrtc==13.0.88 ;;
esac

echo "Found no CUDA toolkit that suits this machine. Unpacking into build/cuda: $*"
work=build/cuda.partial
trap 'rm -rf "$work"' EXIT
rm -rf "$work"
mkdir -p "$work/cuda/include" "$work/cuda/lib"
unpack_wheels "$work/wheels" "$@" ||
    die "cannot fetch NVIDIA's wheels. Without a network, set CUDA_HOME to a CUDA $major toolkit."

wheels=$work/wheels/nvidia
mv "$wheels"/*/include/cuda.h "$wheels"/*/include/cudaTypedefs.h "$wheels"/*/include/nvrtc.h \
    "$work/cuda/include"
mv "$wheels"/*/lib/libnvrtc.so.* "$wheels"/*/lib/libnvrtc-builtins.so.* "$work/cuda/lib"
rm -rf build/cuda
mv "$work/cuda" build/cuda
