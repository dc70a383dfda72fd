#!/bin/sh
# The GPU kit, packed and then moved, runs every part on softgpu.
# Usage, from the top folder: gpu-kit.sh MOCK_TOOLKIT ARGUMENT..., as pack.sh's after its first.
. tests/kit/common.sh
mkdir "$scratch/toolkit"
for library in libcublas.so.12 libcublas.so.13 libcupti.so.12 libcupti.so.13; do
    ln -s "$(realpath "$1")" "$scratch/toolkit/$library"
done
shift
python=${TEST_PYTHON:-$PWD/build/venv/bin/python}
tools/gpu-kit/pack.sh "$scratch/kit" "$@"
kit="$scratch/another place/gpu kit"
mkdir "$scratch/another place"
mv "$scratch/kit" "$kit"
cd "$scratch"
export LD_LIBRARY_PATH="$scratch/toolkit" ASAN_OPTIONS=verify_asan_link_order=0

# Nothing but the host's own libraries comes from outside the kit.
# shellcheck source=/dev/null
. "$kit/about"
lib=$kit/${libdir:?}
LD_LIBRARY_PATH=$lib/concordia/softgpu:$lib/concordia/softgpu/nccl:$lib \
    find "$kit/${bindir:?}" "$kit/measure" "$kit/tests" \
    "$lib" -type f -perm -u+x -exec ldd {} + >"$scratch/libraries"
expect "$scratch/libraries" 'libjansson.* => .*/gpu kit/' 'libpcre2.* => .*/gpu kit/'
! grep ' => ' "$scratch/libraries" | grep -vF "=> $kit/" |
    grep -vE 'lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)\.so' || fail "the kit lacks the libraries above"

report=$scratch/out/gpu-kit-report.txt
status=0
OUT=$scratch/out "$kit/run" --softgpu >/dev/null || status=$?
[ $status = 0 ] || fail "the kit exited with $status: $(cat "$report")"

head -n 1 "$report" | grep -q "No figure in this report is a GPU's" || fail "no warning comes first"
figures='( +[0-9.]+ [a-zA-Z/]+){2} +[0-9.]+'
expect "$report" '^  cuMemFree .* WAITS$' '^  ld.cg +ld.acquire.sys +0 +0$' \
    '^  our own, by cuGetProcAddress +0 +10 ' '^  test .* ok' '^  drill .* ok$' \
    "^  a doorbell and its answer$figures" '^  7 GEMMs of .* 0 +7 +7$' '^  drill by replay .* ok$' \
    "^  batch 64, inline$figures" "^  shadow, resident: until sealed$figures" \
    "^  beside the idle resident executor$figures" '^  ckptctl bench .* ok$' \
    '^[0-9]+ passed, 0 failed, [0-9]+ skipped$'
json=$scratch/out/gpu-kit-bench.json
expect "$json" '"emulated": true' '"name": "restore.layered"'
! grep '"state":' "$json" | grep -v '"measured"' || fail "rows went unmeasured: $(cat "$report")"
echo "SKIP: the real cuBLAS and CUPTI, which do not run on softgpu; the kit ran with a mock"

! MOCK_HIDDEN_KERNELS=1 "$kit/$bindir/ckptctl" run --softgpu --restarts 0 -- \
    "$kit/measure/concordia-probe" --small launches "$kit/measure/counting-runtime.so" \
    >"$scratch/output" 2>&1 || fail "kernels that nobody launched went unnoticed"
expect "$scratch/output" '^FAILED: kernels ran that the preload library did not see'

expect "$report" '^  NCCL .* skipped'
OUT=$scratch/out "$kit/run" --softgpu nccl >/dev/null || fail "the NCCL stage failed: $(cat "$report")"
expect "$report" '^  NCCL, test collectives .* ok$' '^  NCCL, test watchdog .* ok$' \
    '^  NCCL, drill of two ranks .* ok$'
echo "SKIP: NVIDIA's NCCL on two GPUs; the kit ran softgpu's"

if [ -n "$(find "$lib" -name 'libasan.so*')" ]; then
    echo "SKIP: the kit's Transformers stage, since Python is not built with sanitizers"
elif ! "$python" -c 'import importlib.metadata as m; m.version("peft")' 2>/dev/null; then
    echo "SKIP: the kit's Transformers stage, since $python lacks peft"
else
    OUT=$scratch/out PYTHON=$python OMP_NUM_THREADS=1 "$kit/run" --softgpu transformers >/dev/null ||
        fail "the Transformers stage failed: $(cat "$report")"
    expect "$report" '^  Transformers, on the CPU .* ok$' '^PASS: after 2 faults'
    echo "SKIP: Transformers on CUDA, which softgpu cannot run; the kit drilled it on the CPU"
fi

# Its figures must not pass for a GPU's when softgpu is merely on the loader's path.
! OUT=$scratch/out LD_LIBRARY_PATH=$lib/concordia/softgpu "$kit/run" >/dev/null 2>&1 ||
    fail "the kit took softgpu for a GPU"
expect "$report" "driver is softgpu"

sed -i "s/^oldest_glibc=.*/oldest_glibc=2.999/" "$kit/about"
! "$kit/run" --softgpu 2>"$scratch/errors" || fail "the kit ran on too old a glibc"
expect "$scratch/errors" 'needs .* glibc 2.999 or later'
