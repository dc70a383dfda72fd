#!/bin/sh
# Builds without the tests and installs, by sudo only if the prefix needs it.
# Usage, from the top folder: install.sh BUILD_DIR PREFIX
set -eu
. tools/need.sh
build=$1 prefix=$2
case $prefix in
/*) ;;
*) die "PREFIX must be an absolute path, but is \"$prefix\"" ;;
esac

as_owner() {
    if mkdir -p "$prefix" 2>/dev/null && [ -w "$prefix" ]; then "$@"; else as_root "$@"; fi
}
as_owner true 2>/dev/null ||
    die "cannot write in $prefix. Try: make install PREFIX=\"\$HOME/.local\""

# An NVRTC that was fetched goes along, since the checkout may be deleted.
tools/fetch/cuda.sh
own_toolkit=
[ "$(tools/find-cuda.sh build)" != build/cuda ] || own_toolkit=$prefix/lib/concordia/cuda

tools/build.sh "$build" -Dtests=disabled -Dprefix="$prefix" -Dlibdir=lib \
    -Druntime_toolkit="$own_toolkit"
as_owner "$(command -v meson)" install -C "$build" --no-rebuild --quiet
[ -z "$own_toolkit" ] || as_owner install -D -m 644 -t "$own_toolkit/lib" build/cuda/lib/*

echo "Installed in $prefix."
[ "$prefix" = /usr/local ] || [ "$prefix" = /usr ] ||
    echo "To use it: export PATH=\"$prefix/bin:\$PATH\" PKG_CONFIG_PATH=\"$prefix/lib/pkgconfig\""
