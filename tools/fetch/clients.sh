#!/bin/sh
# Gives the tests the Python libraries that they run under the preload library, or read
# ckptctl's output with. If those cannot be fetched they report a skip. Run it from the top folder.
set -eu
. tools/need.sh

# The bindings look for the NVRTC of their own major version.
case $(awk '$2 == "CUDA_VERSION" { print $3 }' "$(tools/find-cuda.sh build)/include/cuda.h") in
12*) bindings=cuda-bindings==12.9.4 ;;
*) bindings=cuda-bindings==13.0.3 ;;
esac
# The wheel of tinygrad 0.14.0 lacks a part of its own LLM.
(need_wheels tinygrad==0.13.0 numpy prometheus-client "$bindings") || true
