#!/bin/sh
# Probes, tests, drills and measures Concordia on this host's first GPU. gpu-kit.md has the details.
set -u

usage() {
    cat <<END
Usage: $0 [--softgpu] [device|probes|tests|drill|bench|nccl|pytorch|transformers]...
Runs the named stages, or all but the last three, in under 8 minutes. Those take up to 8 each.
Writes gpu-kit-report.txt and gpu-kit-bench.json to the folder \$OUT, or else to the current one.
--softgpu rehearses, scaled down, with no GPU.
END
}

refuse() {
    echo "$0: $*" >&2
    exit 2
}

softgpu='' small='' stages=''
for argument; do
    case $argument in
    --softgpu) softgpu=--softgpu small=--small ;;
    device | probes | tests | drill | bench | nccl | pytorch | transformers)
        stages="$stages $argument"
        ;;
    --help) usage && exit 0 ;;
    *) usage >&2 && exit 2 ;;
    esac
done

kit=$(dirname "$(readlink -f "$0")")
case $kit in
*[:\;\$=]*) refuse "the loader cannot take a path with any of : ; \$ = in it. Move $kit." ;;
esac
[ -f "$kit/about" ] || refuse "this runs from the folder that \`make gpu-kit\` packs"
revision='' processor='' oldest_glibc='' bindir='' libdir=''
# shellcheck source=/dev/null
. "$kit/about"
# shellcheck source=tools/gpu-kit/report.sh
. "$kit/report.sh"

glibc=$(getconf GNU_LIBC_VERSION 2>/dev/null | cut -d ' ' -f 2)
if [ "$(uname -m)" != "$processor" ] ||
    ! printf '%s\n' "$oldest_glibc" "$glibc" | sort --check=quiet --version-sort; then
    refuse "this kit needs $processor with glibc $oldest_glibc or later, and this host is" \
        "$(uname -m) with glibc ${glibc:-absent}. Pack it on a system no newer than the host."
fi

ckptctl=$kit/$bindir/ckptctl
engine=$kit/$libdir/concordia/concordia-llm
library_path=${softgpu:+$kit/$libdir/concordia/softgpu:}$kit/$libdir${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}

# Usage: find_library NAME VERSION_PATTERN
# Adds the folder of a toolkit library that the loader does not know: a toolkit's, or a wheel's.
find_library() {
    ! PATH=$PATH:/sbin ldconfig -p | grep -q "^.$1\.so\.$2 " || return 0
    toolkit=${CUDA_HOME:-/usr/local/cuda}
    wheels=$(python3 -c 'import nvidia; print(list(nvidia.__path__)[0])' 2>/dev/null)
    # shellcheck disable=SC2231 # the version is a pattern
    for file in "$toolkit"/lib*/"$1".so.$2 "$toolkit"/extras/CUPTI/lib64/"$1".so.$2 \
        "${wheels:-$toolkit}"/*/lib/"$1".so.$2; do
        if [ -f "$file" ]; then
            library_path=$library_path:$(dirname "$file")
            return 0
        fi
    done
}

# Usage: probe SECONDS NAME [OPERAND]
probe() {
    seconds=$1
    shift
    part "probe $1${connections:+, connections: $connections}" "$seconds" \
        ${connections:+"CUDA_DEVICE_MAX_CONNECTIONS=$connections"} \
        "$kit/measure/concordia-probe" ${small:+"$small"} "$@"
}

# Usage: preloaded NAME SECONDS COMMAND...
preloaded() {
    name=$1 seconds=$2
    shift 2
    part "$name" "$seconds" "$ckptctl" run --restarts 0 --store "$stores/store" -- "$@"
}

# Usage: card NAME. Clocks and throttling, to judge the figures by.
card() {
    [ -z "$softgpu" ] && command -v nvidia-smi >/dev/null || return 0
    part "$1" 8 nvidia-smi --format=csv --query-gpu="name,driver_version,memory.used,\
persistence_mode,pcie.link.gen.max,pcie.link.width.current,clocks.sm,clocks.max.sm,power.limit,\
temperature.gpu,clocks_throttle_reasons.active"
}

wanted() {
    [ -z "$stages" ] || echo "$stages" | grep -qw "$1"
}

stage_device() {
    stage_ends_at 60
    card "the card"
    probe 30 device
    usable=$?
    if [ -z "$softgpu" ] && grep -qi softgpu "$work/output"; then
        say "The loader's driver is softgpu, not a GPU's. Pass --softgpu, or mend LD_LIBRARY_PATH."
        record "a real driver" 0 FAILED
        report_close
    fi
    # A first start can be slow enough to time out, so either may vouch for the device.
    if ! part "ckptctl doctor" 20 "$ckptctl" doctor && [ $usable != 0 ]; then
        say "" "There is no device to measure. With no GPU, --softgpu rehearses the kit."
        report_close
    fi
}

stage_probes() {
    stage_ends_at 150
    probe 15 gates
    probe 15 staleness
    probe 15 bandwidth
    probe 30 neighbours
    probe 15 backings "$work"
    probe 30 sigkill
    probe 10 resolver
    preloaded "probe launches" 20 "$kit/measure/concordia-probe" ${small:+"$small"} launches \
        "$kit/measure/counting-runtime.so"
    # Twice, to compare two processes.
    probe 10 addresses
    probe 10 addresses
    for connections in $connection_counts; do
        probe 30 waits
        probe 15 queues
    done
    connections=''
}

stage_tests() {
    stage_ends_at 300
    set -- "$kit"/tests/test_* "$kit"/tests/preloaded/test_*
    if [ -n "$softgpu" ] && [ -z "$stages" ]; then
        set -- "$kit/tests/test_workloads" "$kit/tests/preloaded/test_writes"
        record "the other tests" 0 "skipped; \`run --softgpu tests\` runs them"
    fi
    for program; do
        # A bare name, since the loader would split a path that has a space.
        case $program in
        */preloaded/test_*) preload=libconcordia-preload.so ;;
        *) preload='' ;;
        esac
        # Check's own limit, shortened, lets the cases after a hung one run.
        part "test $(basename "$program")" 60 CK_TIMEOUT_MULTIPLIER="$check_patience" \
            LD_PRELOAD="$preload" "$program"
    done
}

stage_drill() {
    stage_ends_at 355
    part "drill" 75 "$ckptctl" drill ${softgpu:+"$softgpu"} --kills "$kills"
    part "drill by replay" 45 "$ckptctl" drill ${softgpu:+"$softgpu"} --kills "$kills" --every 1 \
        --size 64M -- "$engine" --no-checkpoint
}

# Each rank takes the GPU of its own number, and softgpu's NCCL lets both have the same.
stage_nccl() {
    stage_ends_at $(($(elapsed) + 450))
    if [ -n "$softgpu" ]; then
        library_path=$kit/$libdir/concordia/softgpu/nccl:$library_path
    elif [ "$(count_gpus)" -lt 2 ]; then
        record "NCCL" 0 "skipped; it needs two GPUs"
        return
    else
        find_library libnccl 2
    fi
    if LD_LIBRARY_PATH=$library_path ldd "$kit/tests/ranks/test_collectives" |
        grep -q 'libnccl.*not found'; then
        record "NCCL" 0 "skipped; there is no libnccl.so.2"
        return
    fi
    for program in collectives:'' watchdog:waits; do
        cases=${program#*:}
        part "NCCL, test ${program%:*}" 160 CK_TIMEOUT_MULTIPLIER="$check_patience" \
            ${cases:+"CK_RUN_CASE=$cases"} LD_PRELOAD=libconcordia-preload.so \
            "$kit/tests/ranks/test_${program%:*}"
    done
    part "NCCL, drill of two ranks" 120 "$ckptctl" drill ${softgpu:+"$softgpu"} --ranks 2 \
        --kills "$kills"
}

count_gpus() {
    if [ -n "${CUDA_VISIBLE_DEVICES+set}" ]; then
        echo "$CUDA_VISIBLE_DEVICES" | tr , '\n' | grep -c .
    else
        nvidia-smi --list-gpus 2>/dev/null | grep -c '^GPU '
    fi
}

# Usage: drill_pytorch NAME [VARIABLE=VALUE...]
drill_pytorch() {
    name=$1
    shift
    part "$name" 150 "$@" "$ckptctl" drill --kills 3 --every 1 -- "${PYTHON:-python3}" \
        "$kit/tests/transformers_generate.py"
}

# The first is expected to stop at a struct's padding. Its message says at which kernel.
stage_pytorch() {
    stage_ends_at $(($(elapsed) + 450))
    if [ -n "$softgpu" ]; then
        record "PyTorch" 0 "skipped; it does not run on softgpu"
    elif ! "${PYTHON:-python3}" -c 'import torch, transformers' 2>/dev/null; then
        record "PyTorch" 0 "skipped; ${PYTHON:-python3} lacks torch or transformers"
    else
        drill_pytorch "PyTorch" ||
            drill_pytorch "PyTorch, structs ignored" CONCORDIA_STRUCTS=ignore ||
            drill_pytorch "PyTorch, and fixed addresses" CONCORDIA_STRUCTS=ignore \
                CONCORDIA_ADDRESSES=fixed
    fi
}

# Usage: drill_adapter NAME SECONDS KILLS ARGUMENT...
# Kills in commits, since one at a random instant would nearly always strike Python's start-up.
drill_adapter() {
    name=$1 seconds=$2 count=$3
    shift 3
    part "$name" "$seconds" PYTHONPATH="$kit/python" PYTHONDONTWRITEBYTECODE=1 \
        "$ckptctl" drill --kills "$count" --fault kill-commit --size 16M -- "${PYTHON:-python3}" \
        "$kit/tests/resume_transformers.py" "$@"
}

stage_transformers() {
    stage_ends_at $(($(elapsed) + 450))
    if ! "${PYTHON:-python3}" -c 'import torch, transformers' 2>/dev/null; then
        record "Transformers" 0 "skipped; ${PYTHON:-python3} lacks torch or transformers"
        return
    fi
    "${PYTHON:-python3}" -c 'import importlib.metadata as m; m.version("peft")' 2>/dev/null ||
        record "Transformers, training" 0 "skipped; ${PYTHON:-python3} lacks peft"
    if [ -n "$softgpu" ]; then
        drill_adapter "Transformers, on the CPU" 100 2 cpu
        return
    fi
    drill_adapter "Transformers" 200 6 cuda
    if command -v cc >/dev/null; then
        drill_adapter "Transformers, compiled" 250 1 cuda compiled
    else
        record "Transformers, compiled" 0 "skipped; torch.compile needs a C compiler"
    fi
}

stage_bench() {
    stage_ends_at 465
    set -- "$ckptctl" bench --json ${softgpu:+"$softgpu" --quick}
    for name in decode delta growth tasks swap restore instrumented launch replay commit gemm; do
        set -- "$@" --only $name
    done
    # shellcheck disable=SC2016 # for the inner shell
    part "ckptctl bench" 400 sh -c 'exec "$@" >"$0"' "${OUT:-.}/gpu-kit-bench.json" "$@"
    card "the card afterwards"
}

mkdir -p "${OUT:-.}" || exit 2
report_open "${OUT:-.}/gpu-kit-report.txt"
if [ -n "$softgpu" ]; then
    say "A REHEARSAL ON SOFTGPU, which runs kernels on the CPU. No figure in this report is a GPU's."
    # Only a hang should reach a limit, however busy this machine is.
    patience=10 check_patience=1 connection_counts=8 kills=5
else
    patience=1 check_patience=0.1 connection_counts='8 1 32' kills=10
fi
say "Concordia's GPU kit, revision $revision, on $(date -u '+%Y-%m-%d %H:%M UTC')" \
    "Host: $(uname -srm), glibc $glibc, $(nproc) cores of$(grep -m 1 '^model name' /proc/cpuinfo | cut -d : -f 2)"
env | grep -E '^(CONCORDIA|CUDA)_' | while read -r setting; do say "Inherited: $setting"; done

connections=''
for library in libnvrtc libcublas libcupti; do
    find_library $library '1[2-9]'
done
stage_device
wanted probes && stage_probes
wanted tests && stage_tests
wanted drill && stage_drill
wanted bench && stage_bench
if [ -z "$stages" ]; then
    record "NCCL" 0 "skipped; \`run nccl\` tests it, on two GPUs"
    record "PyTorch" 0 "skipped; \`run pytorch\` drills it"
    record "Transformers" 0 "skipped; \`run transformers\` drills its adapter"
else
    wanted nccl && stage_nccl
    wanted pytorch && stage_pytorch
    wanted transformers && stage_transformers
fi
report_close
