# The everyday commands. Each installs what it lacks, and says so. meson does the building, and
# packagers need nothing else: meson setup build && meson install -C build

MODEL = build/models/SmolLM2-135M-Instruct
FUZZ_SECONDS = 60
SOAK_ROUNDS = 20
PREFIX = /usr/local
GLIBC = 2.34
BENCH_OPTIONS = --softgpu

.PHONY: all demo install tarball test-tools test-slow
.PHONY: test test-install test-tarball test-wheel test-model test-vllm test-dax
.PHONY: drill lint sanitize tsan soak fuzz corpus performance gpu-kit abi-baseline clean
.NOTPARALLEL:

all:
	@tools/build.sh build

demo:
	@NINJA_TARGET=product tools/build.sh build
	@tools/demo.sh build

install:
	@tools/package/install.sh build/install "$(PREFIX)"

tarball:
	@tools/package/tarball.sh build/tarball $(GLIBC)

test-tools: all
	@tools/fetch/nvdisasm.sh
	@tools/fetch/nccl.sh
	@tools/fetch/stacks.sh
	@tools/fetch/clients.sh
	@tools/fetch/llama.sh
	@tools/fetch/seaweedfs.sh
	@. tools/need.sh && need_packages spin=spin mpirun=openmpi-bin ip=iproute2 \
		abidiff=abigail-tools mandoc=mandoc \
		/usr/share/bash-completion/bash_completion=bash-completion

test: test-tools
	@tools/run-tests.sh build --no-suite slow

test-slow: test-tools
	@tools/run-tests.sh build --suite slow

test-install: all
	@tests/install/sources.sh build

test-tarball: tarball
	@tests/install/bare-root.sh build/tarball/concordia-*.tar.gz

test-wheel: all
	@tools/fetch/stacks.sh
	@. tools/need.sh && need_packages git=git
	@tests/python/pytest.sh build tests/python/wheel

test-model: all
	@tools/test-model.sh build $(MODEL)

test-vllm: all
	@tools/test-vllm.sh build $(MODEL)

test-dax: all
	@tests/dax/run.sh build

drill: all
	build/tools/ckptctl/ckptctl drill --softgpu --kills 200
	PMEM2_FORCE_GRANULARITY=CACHE_LINE build/tools/ckptctl/ckptctl drill --softgpu --kills 200
	build/tools/ckptctl/ckptctl drill --softgpu --kills 200 --folder /var/tmp
	build/tools/ckptctl/ckptctl drill --softgpu --kills 100 --ranks 2
	build/tools/ckptctl/ckptctl drill --softgpu --kills 100 --standby
	build/tools/ckptctl/ckptctl drill --softgpu --kills 40 --ranks 2 --standby
	@tools/fetch/seaweedfs.sh
	PYTHONPATH=tests/python/plugin tests/replica/seaweed.py sh -c \
		'build/tools/ckptctl/ckptctl drill --softgpu --kills 40 --ranks 2 --replica s3://$$TEST_BUCKET/drills'

lint:
	@tools/build.sh build/lint -Dwerror=true
	@tools/lint.sh build/lint

# Python and llama-server are not built with the sanitizer, so they cannot load a runtime that is.
sanitize:
	@tools/build.sh build/sanitize -Db_sanitize=address,undefined -Dc_args=-fno-sanitize-recover=all
	@tools/run-tests.sh build/sanitize --no-suite protocol --no-suite client-drills \
		--no-suite slow --no-suite llama --no-suite python --no-suite transformers --no-suite vllm

# ThreadSanitizer cannot find its own memory under the widest address randomisation.
tsan:
	@NINJA_TARGET=threaded-tests tools/build.sh build/tsan -Db_sanitize=thread -Dc_args=-Wno-tsan
	@TSAN_OPTIONS=halt_on_error=1 setarch -R tools/run-tests.sh build/tsan --no-rebuild --suite threads

soak: all
	@. tools/need.sh && need_packages spin=spin
	@TEST_ROUNDS=$(SOAK_ROUNDS) tools/run-tests.sh build --suite store --timeout-multiplier 0
	tests/protocol/check.sh sound

fuzz:
	@tools/fuzz.sh build/fuzz $(FUZZ_SECONDS) $(FUZZ_TARGETS)

corpus: all
	@tools/corpus/run.sh build

performance: all
	@. tools/need.sh && need_wheels matplotlib==3.11.2
	build/tools/ckptctl/ckptctl bench $(BENCH_OPTIONS) --json >build/bench.json
	build/venv/bin/python -B tools/bench/publish/page.py build/bench.json docs/performance.md

gpu-kit: all
	@ninja -C build pack-gpu-kit

# At a release: what is recorded here can never be taken back.
abi-baseline: all
	@. tools/need.sh && need_packages abidiff=abigail-tools
	@ninja -C build abi-baseline

# Keeps the downloads.
clean:
	[ ! -d build ] || find build/ -mindepth 1 -maxdepth 1 \
		! -name 'cuda*' ! -name llama ! -name models ! -name nccl ! -name nvdisasm \
		! -name seaweedfs ! -name 'venv*' -exec rm -rf {} +
