#!/bin/sh
# Kills a language model twice in mid-sentence, and shows it carrying on with the same text.
# Usage: demo.sh BUILD_DIR
set -eu

if [ $# -ne 1 ] || [ ! -x "$1/tools/ckptctl/ckptctl" ]; then
    echo "Usage: demo.sh BUILD_DIR, where Concordia has been built. Or run: make demo" >&2
    exit 2
fi
ckptctl=$1/tools/ckptctl/ckptctl
engine=$1/examples/llm/concordia-llm
model=$1/models/SmolLM2-135M-Instruct
report=$1/demo-report.json
prompt='In one sentence, why do ships keep a log?'

if "$(dirname "$0")/fetch/model.sh" "$model"; then
    model_name=SmolLM2-135M-Instruct
    set -- --model "$model" --chat --temperature 0 --tokens 64
else
    model_name='tiny, with random weights, so it writes noise: the real one is not here'
    set -- --tokens 60
fi

# The doctor names the devices only if a driver works.
device=$("$ckptctl" doctor | sed -n 's/^devices  *ok  *\([^;]*\).*/\1/p')
softgpu=
if [ -z "$device" ]; then
    device='softgpu, which emulates a GPU on the CPU: no real one was found'
    softgpu=--softgpu
fi

cat <<END

Concordia logs each token's KV cache as the model writes it. Here a model answers
twice: first in peace, then while being killed. Each new process restores the log,
prints what had been said, and takes up the sentence where it broke off.
The very first start also compiles kernels, so give it a moment.

    model    $model_name
    device   $device
    prompt   $prompt

END

"$ckptctl" drill --show --kills 2 --fault kill --size 64M ${softgpu:+"$softgpu"} -- \
    "$engine" --prompt "$prompt" --report "$report" "$@"

# The drill counts steps. Only the engine knows how many tokens they held.
awk -F '[":, ]+' '{ figure[$2] = $3 }
    END {
        if (figure["tokens_processed"] > 0)
            printf "Each token cost %.1f KiB of log, for %.1f KiB of KV cache.\n" \
                "(A step that reads the prompt holds several tokens.)\n",
                figure["logged_bytes"] / figure["tokens_processed"] / 1024,
                figure["kv_bytes_per_token"] / 1024
    }' "$report"
