#!/bin/sh
# What a packager's `meson install` leaves works, away from the build folder.
# Usage, from the top folder: install.sh BUILD_DIR PREFIX BINDIR LIBDIR INCLUDEDIR [CC_OPTION...]
. tests/kit/common.sh
root=$scratch/root$2
bin=$root/$3 lib=$root/$4 include=$root/$5
meson install -C "$1" --no-rebuild --quiet --destdir "$scratch/root"
shift 5
unset LD_LIBRARY_PATH

for file in "$bin/ckptctl" "$lib/libconcordia.so" "$lib/libconcordia.so.0" \
    "$lib/concordia/softgpu/libcuda.so.1" \
    "$lib/libconcordia-preload.so" "$include/concordia.h" "$lib/pkgconfig/concordia.pc"; do
    [ -f "$file" ] || fail "$file was not installed"
done
drivers=$(find "$scratch/root" -name 'libcuda.so*' -printf '%h\n' | sort -u)
[ "$drivers" = "$lib/concordia/softgpu" ] ||
    fail "softgpu must be in its private folder alone, but it is in: $drivers"

flags=$(PKG_CONFIG_SYSROOT_DIR=$scratch/root PKG_CONFIG_LIBDIR=$lib/pkgconfig \
    pkg-config --cflags --libs concordia)
# shellcheck disable=SC2086 # a list of options
cc "$@" examples/first.c $flags -Wl,-rpath,"$lib" -o "$scratch/first"
CONCORDIA_STORE=$scratch/first.store "$scratch/first" >"$scratch/output"
expect "$scratch/output" '^27 takes 111 hops$'

cd "$scratch"
"$bin/ckptctl" drill --softgpu --kills 3
