#!/bin/sh
# Installs the native parts into the folder that the wheel carries as a prefix of its own.
# Usage: bundle.sh BUILD_DIR PREFIX FOLDER
set -eu
bundle=$(realpath "$3")
stage=$bundle.stage
rm -rf "$bundle" "$stage"
meson install -C "$1" --no-rebuild --quiet --strip --tags runtime --destdir "$stage"
mv "$stage$2" "$bundle"
rm -rf "$stage"

# A wheel holds no links, and a second file would be a second runtime.
find "$bundle" -type l | while IFS= read -r link; do
    mv "$(realpath "$link")" "$link"
done

# The programs that compile kernels find the NVRTC of NVIDIA's wheels, beside the package.
for file in "$bundle/bin/ckptctl" "$bundle/lib/libconcordia.so.0" "$bundle/lib/concordia/concordia-llm"; do
    [ -e "$file" ] || continue
    nvidia=\$ORIGIN/$(realpath --relative-to "$(dirname "$file")" "$bundle")/../../nvidia
    patchelf --add-rpath "$nvidia/cu13/lib:$nvidia/cuda_nvrtc/lib" "$file"
done
