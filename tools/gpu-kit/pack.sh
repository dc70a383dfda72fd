#!/bin/sh
# Packs an installation, the measuring programs and the device tests into a folder that can be moved.
# Usage: pack.sh DEST BUILD_DIR PREFIX BINDIR LIBDIR PROBE COUNTING_RUNTIME TEST...
# The tests that follow the word --preloaded need the preload library, and those after --ranks NCCL too.
set -eu

most_megabytes=40
here=$(dirname "$0")
# shellcheck source=tools/package/common.sh
. "$here/../package/common.sh"
dest=$1 build=$2 prefix=$3 bindir=$4 libdir=$5 probe=$6 counting_runtime=$7
shift 7

[ ! -e "$dest" ] || [ -f "$dest/about" ] || die "$dest exists, and is not a kit"
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
kit=$stage/kit
stage_install "$build" "$prefix" "$kit"

mkdir -p "$kit/measure" "$kit/tests/preloaded" "$kit/tests/ranks"
cp "$probe" "$counting_runtime" "$kit/measure"
tests=$kit/tests
for program; do
    case $program in
    --preloaded | --ranks) tests=$kit/tests/${program#--} ;;
    *) cp "$program" "$tests" ;;
    esac
done
cp "$here/../../tests/clients/transformers_generate.py" "$here/resume_transformers.py" "$kit/tests"
mkdir "$kit/python"
tar -C "$here/../../adapters/python" --exclude=__pycache__ -c concordia | tar -C "$kit/python" -x
cp "$here/run.sh" "$kit/run"
cp "$here/report.sh" "$here/../../docs/gpu-kit.md" "$here/../../docs/performance.md" \
    "$here/../../LICENSE" "$kit"

# The host has its own driver, toolkit and compiler support. glibc cannot be carried at all: it must
# match the host's loader, and be new enough for the host's driver.
from_host='^lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|cuda|nccl|nvrtc|concordia)\.so'
with_binaries "$kit" strip --strip-debug
with_binaries "$kit" env LD_LIBRARY_PATH="$kit/$libdir" ldd | sed -n 's/^\t\(.*\) => \(.*\)$/\1 \2/p' |
    sed 's/ (0x[0-9a-f]*)$//' | sort -u | grep -vE "$from_host" |
    while read -r name path; do
        [ -f "$path" ] || die "cannot find $name"
        cp -L "$path" "$kit/$libdir/$name"
    done

glibc=$(glibc_needed "$kit")
cat >"$kit/about" <<END
revision='$(git -C "$here" describe --always --dirty 2>/dev/null || echo unknown)'
processor='$(uname -m)'
oldest_glibc='$glibc'
bindir='$bindir'
libdir='$libdir'
END

# Sanitizers make code several times larger, and a kit that has them is only ever tested here.
[ -z "$(find "$kit/$libdir" -name 'libasan.so*')" ] || most_megabytes=$((4 * most_megabytes))
megabytes=$(du -s --apparent-size --block-size=1MB "$kit" | cut -f 1)
[ "$megabytes" -lt $most_megabytes ] || die "the kit takes $megabytes MB, of $most_megabytes allowed"
rm -rf "$dest"
mv "$kit" "$dest"
echo "Packed $dest: $megabytes MB, for $(uname -m) with glibc $glibc or later."
echo "Copy it to a GPU host, and there start: $(basename "$dest")/run"
