#!/bin/sh
# Prints a header that defines NAME as a digest of the files. Usage: digest.sh NAME FILE...
set -eu
name=$1
shift
digest=$(cat "$@" | sha256sum)
echo "#define $name \"${digest%% *}\""
