#!/bin/sh
# Runs every linter, even after one has failed. Usage, from the top folder: lint.sh BUILD_DIR
# LLVM's tools change their minds between releases, hence 14. CLANG_FORMAT and CLANG_TIDY name others.
set -eu
. tools/need.sh
folder=$1
clang_format=${CLANG_FORMAT:-clang-format-14}
clang_tidy=${CLANG_TIDY:-clang-tidy-14}

need_packages "$clang_format=$clang_format" "$clang_tidy=$clang_tidy" shellcheck=shellcheck
need_wheels ruff==0.17.8 mypy==2.5.0 matplotlib==3.11.2
tools/fetch/stacks.sh # for their annotations

# The source files whose paths match an extended regular expression, separated by NULs.
sources() {
    find . \( -path './build*' -o -name .git -o -name .cache \) -prune -o -type f -print0 |
        grep -zE "$1"
}

failed=
lint() {
    name=$1 pattern=$2
    shift 2
    echo "lint: $name"
    sources "$pattern" | xargs -0 -r "$@" || failed="$failed $name"
}

lint clang-format '\.(c|h|cu|cuh)$' "$clang_format" --dry-run --Werror
lint shellcheck '\.(ba)?sh$|^\./\.ci/run$' shellcheck --external-sources
lint ruff '\.py$' "$venv/bin/ruff" check --quiet --no-cache
lint 'ruff format' '^\./(adapters|tools/bench)/.*\.py$' "$venv/bin/ruff" format --check --quiet --no-cache
lint mypy '^\./(adapters/python/concordia|tools/bench)/.*\.py$' "$venv/bin/mypy" --no-error-summary
# Not device code: clang-tidy cannot read CUDA's device headers. Without carets it also keeps quiet
# about the warnings in system headers that it ignores.
# A file that is built twice is read once: the second time, the analyser forgets what va_start does.
mkdir -p "$folder/once"
jq 'unique_by(.file)' "$folder/compile_commands.json" >"$folder/once/compile_commands.json"
lint clang-tidy '\.c$' -n 1 -P "$(nproc)" "$clang_tidy" -p "$folder/once" --quiet \
    --extra-arg=-fno-caret-diagnostics

[ -z "$failed" ] || die "failed:$failed"
echo "lint: clean"
