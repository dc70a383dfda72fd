#!/bin/sh
# Tests the vLLM connector against vLLM itself, on the CPU.
# Usage, from the top folder: test-vllm.sh BUILD_DIR MODEL_DIR [PYTEST_ARGUMENT...]
set -eu
. tools/need.sh
[ $# -ge 2 ] || die "usage: $0 BUILD_DIR MODEL_DIR [PYTEST_ARGUMENT...]"
folder=$1 model=$2
shift 2

# vLLM pins a PyTorch of its own.
venv=build/venv-vllm
tools/fetch/model.sh "$model"
echo "vLLM and what it needs take about 10 GB in $venv."
need_wheels vllm==0.35.0 transformers==5.25.1 pytest==9.2.0

TEST_MODEL=$(realpath "$model") TEST_PYTHON=$venv/bin/python \
    exec tests/python/pytest.sh "$folder" tests/vllm/engine tests/python/vllm_client "$@"
