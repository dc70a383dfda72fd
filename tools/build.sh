#!/bin/sh
# Sets up what is missing, then builds. Usage, from the top folder: build.sh FOLDER [MESON_OPTION...]
# NINJA_TARGET names one target to build in place of all.
set -eu
. tools/need.sh
folder=$1
shift

need_packages cc=gcc h:stdio.h=libc6-dev meson=meson ninja=ninja-build pkg-config=pkg-config \
    pc:check=check pc:jansson=libjansson-dev pc:libxxhash=libxxhash-dev \
    pc:libelf=libelf-dev pc:liblz4=liblz4-dev pc:libzstd=libzstd-dev \
    pc:libpmem2=libpmem2-dev pc:liburing=liburing-dev h:lmdb.h=liblmdb-dev \
    pc:libpcre2-8=libpcre2-dev pc:libcurl=libcurl4-openssl-dev pc:libmd=libmd-dev \
    curl=curl jq=jq \
    /etc/ssl/certs/ca-certificates.crt=ca-certificates
tools/fetch/cuda.sh

# A toolkit may have come or gone since the folder was configured, or a prefix have changed.
toolkit=$(tools/find-cuda.sh "$PWD/build")
set -- -Dtests=enabled -Dtoolkit="$toolkit" "$@"
if [ ! -f "$folder/build.ninja" ]; then
    meson setup "$folder" "$@"
elif [ "$*" != "$(cat "$folder/options" 2>/dev/null)" ]; then
    meson setup --reconfigure "$folder" "$@"
fi
printf '%s\n' "$*" >"$folder/options"
ninja -C "$folder" "${NINJA_TARGET:-all}"
