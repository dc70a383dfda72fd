#!/bin/sh
# Remakes fixtures/. Needs nvcc, clang, and a python that has triton 3.5, whose PTX drivers of
# CUDA 12.8 take. Run it in this folder.
set -eu
nvcc -ptx -arch=sm_90 writers.cu -o fixtures/nvcc.ptx
nvcc -ptx -arch=sm_75 -G writers.cu -o fixtures/nvcc-debug.ptx
for level in 0 2; do
    "${CLANG:-clang}" -S --cuda-device-only --cuda-gpu-arch=sm_80 -nocudainc -nocudalib -O$level \
        -Xclang -target-feature -Xclang +ptx70 -Wno-unknown-cuda-version writers.cu \
        -o fixtures/clang-O$level.ptx
done
"${PYTHON:-python3}" -B writers_triton.py >fixtures/triton.ptx

# Debugging sections spell paths byte by byte, and say nothing that is read.
for file in fixtures/*.ptx; do
    awk '/\.section/ { bytes = 0 }
        /^\.b8/ && ++bytes > 4 { next }
        /\.file/ { sub(/".*\//, "\"") }
        { print }' "$file" >"$file.new"
    mv "$file.new" "$file"
done
