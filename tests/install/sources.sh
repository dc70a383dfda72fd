#!/bin/sh
# Installs the last commit in each way, deletes the sources, and uses what was installed.
# Usage, from the top folder: sources.sh BUILD_DIR
. tools/need.sh
. tests/kit/common.sh
need_packages git=git xz=xz-utils
top=$PWD
toolkit=$(tools/find-cuda.sh "$PWD/build")
if [ ! -e .git ]; then
    echo "SKIP: installing the last commit, since this is not a git checkout"
    exit 0
fi

# Runs a command without our variables, and shows its output if it fails.
as_new_user() {
    echo "    $*"
    env -i HOME="$HOME" PATH="$(dirname "$(command -v meson)"):/usr/bin:/bin" \
        CUDA_HOME="$toolkit" CONCORDIA_CACHE="$scratch/cache" \
        "$@" >"$scratch/output" 2>&1 || fail "$* ended thus: $(tail -n 40 "$scratch/output")"
}

use() {
    cd "$(mktemp -d -p "$scratch")"
    as_new_user "$top/tests/install/use.sh" "$1"
}

echo "From meson dist, as a packager builds it:"
rm -rf "$1/meson-dist"
meson dist -C "$1" --no-tests --allow-dirty >/dev/null
mkdir "$scratch/sources"
tar -C "$scratch/sources" --strip-components=1 -xf "$1"/meson-dist/*.tar.xz
cd "$scratch/sources"
as_new_user meson setup build --prefix "$scratch/from-dist" --buildtype plain -Dtests=disabled
as_new_user meson install -C build
cd "$scratch"
rm -rf sources
use "$scratch/from-dist"

echo "From a git URL, to a prefix and as a tarball:"
git clone --quiet "file://$top" "$scratch/a clone" 2>/dev/null || fail "cannot clone $top"
cd "$scratch/a clone"
as_new_user make install PREFIX="$scratch/from git"
# This system's glibc, since the test must pass on newer ones too.
as_new_user make tarball GLIBC="$(getconf GNU_LIBC_VERSION | cut -d ' ' -f 2)"
mkdir "$scratch/from a tarball"
tar -C "$scratch/from a tarball" --strip-components=1 -xf build/tarball/concordia-*.tar.gz
! make tarball GLIBC=2.17 >"$scratch/output" 2>&1 || fail "it promised too old a glibc"
expect "$scratch/output" 'needs glibc 2\.[0-9]+, not 2\.17'
cd "$scratch"
rm -rf "a clone"
use "$scratch/from git"
use "$scratch/from a tarball"
echo "install: passed"
