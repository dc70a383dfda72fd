#!/bin/sh
# Packs an installation that works from any folder, and needs nothing but glibc.
# Usage, from the top folder: tarball.sh BUILD_DIR OLDEST_GLIBC
set -eu
. tools/package/common.sh
build=$1 oldest_glibc=$2

tools/build.sh "$build" -Dportable=true -Dtests=disabled -Dprefix=/opt/concordia -Dlibdir=lib \
    -Dc_args=-g0
version=$("$build/tools/ckptctl/ckptctl" --version)
name=concordia-${version#* }-linux-$(uname -m)
tree=$build/$name
rm -rf "$tree" "$build"/concordia-*.tar.gz
stage_install "$build" /opt/concordia "$tree"
# shellcheck disable=SC2016 # pkg-config's variable
sed -i 's|^prefix=.*|prefix=${pcfiledir}/../..|' "$tree/lib/pkgconfig/concordia.pc"

others=$(with_binaries "$tree" objdump -p | awk '$1 == "NEEDED" { print $2 }' | sort -u |
    grep -vE '^(ld-linux.*|lib(c|m|dl|rt|pthread|concordia|cuda))\.so' | xargs)
[ -z "$others" ] || die "this system has no static library to link in for: $others"

glibc=$(glibc_needed "$tree")
printf '%s\n' "$glibc" "$oldest_glibc" | sort -V -C ||
    die "what is built here needs glibc $glibc, not $oldest_glibc. Build on an older system," \
        "such as Debian 12, or run: make tarball GLIBC=$glibc"

tar -C "$build" --sort=name --owner=0 --group=0 --numeric-owner --mode=u+w,go-w,a+rX \
    -czf "$tree.tar.gz" "$name"
rm -rf "$tree"
echo "Packed $tree.tar.gz, for glibc $glibc or later."
