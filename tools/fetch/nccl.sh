#!/bin/sh
# Gives the tests NVIDIA's NCCL and its header, unless the toolkit has them. If they cannot be
# fetched the tests report a skip. Run it from the top folder.
set -eu
. tools/need.sh
wheel=nvidia-nccl-cu13==2.30.7
folder=build/nccl

if tools/find-nccl.sh "$(tools/find-cuda.sh "$PWD/build")" >/dev/null; then
    exit 0
fi
echo "Found no NCCL. Unpacking into $folder: $wheel"
trap 'rm -rf "$folder.partial"' EXIT
(unpack_wheels "$folder.partial" --retries 1 "$wheel") || exit 0
rm -rf "$folder"
mv "$folder.partial/nvidia/nccl" "$folder"
