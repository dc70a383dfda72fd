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
need_conda "$folder" "$package" || exit 0

if [ ! -e "$folder/$model.gguf" ] && tools/fetch/model.sh "build/models/$model"; then
    "$venv/bin/python" tests/llama/gguf_files.py "build/models/$model" "$folder/$model.gguf" || true
fi
