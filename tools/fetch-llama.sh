#!/bin/sh
# Gives the tests conda-forge's CPU build of llama.cpp (about 900 MB), and a model for it. If
# those cannot be fetched they report a skip. Run it from the top folder.
set -eu
. tools/need.sh
package=llama.cpp=9222=cpu_mkl_h261e0c4_0
folder=build/llama
model=SmolLM2-135M-Instruct

(need_wheels pytest==9.2.0 gguf==0.19.0 kubernetes-validate==1.37.0) || true
(need_packages openssl=openssl systemd-analyze=systemd) || true

if [ "$(cat "$folder/installed" 2>/dev/null)" != "$package" ]; then
    if ! have micromamba; then
        echo "There is no micromamba to install llama.cpp with, so its tests will be skipped."
        exit 0
    fi
    echo "Installing with micromamba into $folder: $package"
    rm -rf "$folder"
    micromamba create --quiet --yes --prefix "$PWD/$folder" --channel conda-forge "$package" ||
        { rm -rf "$folder" && exit 0; }
    echo "$package" >"$folder/installed"
fi

if [ ! -e "$folder/$model.gguf" ] && tools/fetch-model.sh "build/models/$model"; then
    "$venv/bin/python" tests/llama/gguf_files.py "build/models/$model" "$folder/$model.gguf" || true
fi
