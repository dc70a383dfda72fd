#!/bin/sh
# What a user first does with an installation. Usage, from an empty folder: use.sh PREFIX
set -eu
prefix=$1
PKG_CONFIG_PATH=$(find "$prefix" -name pkgconfig)
export PATH="$prefix/bin:$PATH" PKG_CONFIG_PATH

ckptctl doctor --softgpu
# On a busy machine, the first compilations can outlast the usual timeout.
ckptctl drill --softgpu --kills 2 --stall-timeout 1200

cp "$prefix/share/doc/concordia/examples/first.c" .
# pkg-config escapes a space, which only eval undoes.
eval "cc first.c $(pkg-config --cflags --libs concordia) -o first"
ldd first | grep -F "$prefix/"
CONCORDIA_STORE=store ./first | grep -x '27 takes 111 hops'
ckptctl verify store
ckptctl drill --kills 2 -- ./first
