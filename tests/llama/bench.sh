#!/bin/sh
# Measures the adapter for llama-server, as docs/llama-server.md says. Fails if a goal is missed.
# Usage, from the top folder: bench.sh BUILD_DIR [LLAMA_SERVER_OPTION...]
# BENCH_THREADS is the number of threads that each server gets; the default is 1.
set -eu
. tools/need.sh
TEST_BUILD=$(realpath "$1")
export TEST_BUILD
shift
tools/fetch/llama.sh
[ -e build/llama/SmolLM2-135M-Instruct.gguf ] || die "llama.cpp or the model could not be fetched"
PYTHONPATH=tests/python/plugin exec "$venv/bin/python" tests/llama/bench.py "$@"
