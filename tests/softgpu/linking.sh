#!/bin/sh
# A program linked with libcuda_dep needs libcuda.so.1 and has no run path to softgpu, and softgpu
# exports nothing but driver calls. Usage: linking.sh PROGRAM SOFTGPU
set -eu
dynamic=$(readelf --dynamic "$1")
echo "$dynamic" | grep 'NEEDED.*\[libcuda\.so\.1\]'
if echo "$dynamic" | grep -E '(RUNPATH|RPATH).*softgpu'; then
    exit 1
fi
exported=$(nm --dynamic --defined-only "$2")
echo "$exported" | grep ' cuInit$'
if echo "$exported" | grep -v ' cu[A-Z]'; then
    exit 1
fi
