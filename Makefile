# The everyday commands. Each installs what it lacks, and says so. meson does the building, and
# packagers need nothing else: meson setup build && meson install -C build

MODEL = build/models/SmolLM2-135M-Instruct
FUZZ_SECONDS = 60

.PHONY: all demo test test-model drill lint sanitize fuzz corpus gpu-kit clean
.NOTPARALLEL:

all:
	@tools/build.sh build

demo: all
	@tools/demo.sh build

test: all
	@tools/fetch-nvdisasm.sh
	@tools/fetch-clients.sh
	@tools/run-tests.sh build

test-model: all
	@tools/test-model.sh build $(MODEL)

drill: all
	build/tools/ckptctl/ckptctl drill --softgpu --kills 200

lint:
	@tools/build.sh build/lint -Dwerror=true
	@tools/lint.sh build/lint

sanitize:
	@tools/build.sh build/sanitize -Db_sanitize=address,undefined -Dc_args=-fno-sanitize-recover=all
	@tools/run-tests.sh build/sanitize

fuzz:
	@tools/fuzz.sh build/fuzz $(FUZZ_SECONDS) $(FUZZ_TARGETS)

corpus: all
	@tools/corpus/run.sh build

gpu-kit: all
	@ninja -C build pack-gpu-kit

# Keeps the downloads.
clean:
	[ ! -d build ] || find build/ -mindepth 1 -maxdepth 1 \
		! -name 'cuda*' ! -name models ! -name nvdisasm ! -name venv -exec rm -rf {} +
