# shellcheck shell=sh
# What the scripts in this folder share. They run from the top folder, and have set $toolkit.
. tests/preload/common.sh
python=build/venv/bin/python
"$python" -c 'import cuda.bindings, numpy, tinygrad' 2>/dev/null ||
    skip "build/venv lacks the clients, which \`make test\` installs"

export LD_LIBRARY_PATH="$LD_LIBRARY_PATH:${toolkit:?}/lib:$toolkit/lib64" CUDA_PATH="$toolkit" DEV=CUDA
export ASAN_OPTIONS=verify_asan_link_order=0:detect_leaks=0 PYTHONDONTWRITEBYTECODE=1
