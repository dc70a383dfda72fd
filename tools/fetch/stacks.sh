#!/bin/sh
# Gives the tests of the Python package and its adapters the libraries that they run against. If
# those cannot be fetched they report a skip. Run it from the top folder.
set -eu
. tools/need.sh

(need_wheels pytest==9.2.0 numpy) || true

# Not by their dependencies, since clients.sh may want older CUDA bindings than PyTorch does.
set -- torch==2.16.0 transformers==5.27.1 peft==0.22.0
if ! have_wheels --no-deps "$@"; then
    echo "PyTorch and Transformers take about 6 GB in $venv."
    (need_wheels "$@") || true
fi
