#!/bin/sh
# What `meson install` leaves works wherever the prefix is moved, whatever the path holds.
# Usage, from the top folder: install.sh BUILD_DIR PREFIX BINDIR LIBDIR INCLUDEDIR [CC_OPTION...]
. tests/kit/common.sh
. tools/package/common.sh
root=$scratch/root
bindir=$3 lib=$root/$4 include=$root/$5
stage_install "$1" "$2" "$root"
flags=$(PKG_CONFIG_LIBDIR=$lib/pkgconfig pkg-config --define-variable=prefix="$root" \
    --cflags --libs concordia)
shift 5
unset LD_LIBRARY_PATH

for file in "$lib/libconcordia.so" "$lib/libconcordia.so.0" "$include/concordia.h"; do
    [ -f "$file" ] || fail "$file was not installed"
done
find "$root" -type f >"$scratch/files"
expect "$scratch/files" '/man1/ckptctl\.1$' '/completions/ckptctl$' '/NOTICE$' '/docs/install\.md$'
drivers=$(find "$root" -name 'libcuda.so*' -printf '%h\n' | sort -u)
[ "$drivers" = "$lib/concordia/softgpu" ] ||
    fail "softgpu must be in its private folder alone, but it is in: $drivers"

# shellcheck disable=SC2086 # a list of options
cc "$@" examples/first.c $flags -Wl,-rpath,"$lib" -o "$scratch/first"
CONCORDIA_STORE=$scratch/first.store "$scratch/first" >"$scratch/output"
expect "$scratch/output" '^27 takes 111 hops$'

moved="$scratch/a b:c;\$LIB"
mv "$root" "$moved"
cd "$scratch"
ln -s "$moved/$bindir/ckptctl" ckptctl
./ckptctl run --store store -- cat /proc/self/maps >maps
grep -F "$moved/" maps | grep -q libconcordia-preload.so || fail "its preload library was not used"

# A hang needs the resident executor, and that needs the preload library.
./ckptctl drill --softgpu --kills 1 --fault hang

./ckptctl bench --softgpu --quick --only launch --only read --json >figures
[ "$(grep -c '"state": "measured"' figures)" = 4 ] || fail "its benchmarks did not run"

find "$moved" -name libconcordia-preload.so -delete
! ./ckptctl run -- true 2>errors || fail "it ran without its preload library"
expect errors 'cannot find the preload library'
