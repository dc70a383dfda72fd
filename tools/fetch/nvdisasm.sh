#!/bin/sh
# Gives the tests NVIDIA's disassembler, which not every toolkit has. If it cannot be fetched they
# report a skip. Run it from the top folder, once build/ is configured.
set -eu
. tools/need.sh
wheel=nvidia-cuda-nvdisasm==13.2.86
folder=build/nvdisasm

if have nvdisasm || have "$(tools/find-cuda.sh "$PWD/build")/bin/nvdisasm" ||
    have "$PWD/$folder/nvdisasm"; then
    exit 0
fi
echo "Found no nvdisasm. Unpacking into $folder: $wheel"
trap 'rm -rf "$folder.partial"' EXIT
(unpack_wheels "$folder.partial" --retries 1 "$wheel") || exit 0
mkdir -p "$folder"
mv "$folder.partial"/nvidia/*/bin/nvdisasm "$folder"
meson setup --reconfigure build >/dev/null
