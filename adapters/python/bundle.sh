#!/bin/sh
# Installs the native parts into the folder that the wheel carries as a prefix of its own.
# Usage: bundle.sh BUILD_DIR PREFIX FOLDER
set -eu
# shellcheck source=tools/package/common.sh
. "$(dirname "$0")/../../tools/package/common.sh"
bundle=$(realpath "$3")
rm -rf "$bundle"
stage_install "$1" "$2" "$bundle" --strip --tags runtime

# A wheel holds no links, and a second file would be a second runtime.
find "$bundle" -type l | while IFS= read -r link; do
    mv "$(realpath "$link")" "$link"
done

# The programs that compile kernels find the NVRTC of NVIDIA's wheels, beside the package.
for file in "$bundle/bin/ckptctl" "$bundle/lib/libconcordia.so.0" "$bundle"/lib/concordia/concordia-*; do
    [ -e "$file" ] || continue
    nvidia=\$ORIGIN/$(realpath --relative-to "$(dirname "$file")" "$bundle")/../../nvidia
    patchelf --add-rpath "$nvidia/cu13/lib:$nvidia/cuda_nvrtc/lib" "$file"
done
