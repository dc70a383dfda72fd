#!/bin/sh
# An installed ckptctl finds its parts wherever the prefix is moved, whatever the path holds.
# Usage: test_moved.sh BUILD_DIR BINDIR
set -eu
build=$1 bindir=$2
scratch=$(mktemp -d "$build/moved-XXXXXX")
tree="$scratch/a b:c;\$LIB"

# The record of a real installation, which `ninja uninstall` reads, must outlive ours.
record=$build/meson-logs/install-log.txt
clean_up() {
    rm -f "$record"
    [ ! -e "$scratch/record" ] || mv "$scratch/record" "$record"
    rm -rf "$scratch"
    find "/dev/shm/concordia-$(id -u)" -maxdepth 1 -lname "*/${scratch##*/}/*" -delete
}
[ ! -e "$record" ] || cp "$record" "$scratch/record"
trap clean_up EXIT

meson install -C "$build" --no-rebuild --quiet --destdir "$scratch/staged"
mv "$scratch/staged" "$tree"
ln -s "$tree$bindir/ckptctl" "$scratch/ckptctl"
unset LD_LIBRARY_PATH

"$scratch/ckptctl" run --store "$scratch/store" -- cat /proc/self/maps >"$scratch/maps"
grep -F "$tree/" "$scratch/maps" | grep -q libconcordia-preload.so

# A hang needs the resident executor, and that needs the preload library.
"$scratch/ckptctl" drill --softgpu --kills 1 --fault hang

find "$tree" -name libconcordia-preload.so -delete
if "$scratch/ckptctl" run -- true 2>"$scratch/errors"; then
    echo "It ran without its preload library."
    exit 1
fi
grep 'cannot find the preload library' "$scratch/errors"
