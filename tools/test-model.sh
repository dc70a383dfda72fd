#!/bin/sh
# Compares the example engine's tokens with Transformers', on the GPU or else on softgpu.
# Usage, from the top folder: test-model.sh BUILD_DIR MODEL_DIR
set -eu
. tools/need.sh
folder=$1 model=$2

tools/fetch/model.sh "$model"
echo "The reference is PyTorch with Transformers, which take about 6 GB in $venv."
need_wheels 'torch>=2.4' 'transformers>=4.45'

if nvidia-smi -L 2>/dev/null | grep -q '^GPU '; then
    echo "Running on the GPU."
else
    echo "Found no GPU: running on softgpu."
    LD_LIBRARY_PATH=$(cd "$folder/tools/softgpu" && pwd)${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
    export LD_LIBRARY_PATH
fi
exec "$venv/bin/python" tests/llm/match_transformers.py "$folder/examples/llm/concordia-llm" "$model"
