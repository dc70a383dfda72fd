#!/bin/sh
# Prints the folder of an NCCL, 2.28 or later, that has its header: the fetched one, or a toolkit's.
# Usage, from the top folder: find-nccl.sh [TOOLKIT]
for folder in "$PWD/build/nccl" "$@"; do
    version=$(sed -n 's/^#define NCCL_VERSION_CODE //p' "$folder/include/nccl.h" 2>/dev/null)
    for library in "$folder"/lib*/libnccl.so.2; do
        if [ -f "$library" ] && [ "${version:-0}" -ge 22800 ]; then
            echo "$folder"
            exit 0
        fi
    done
done
exit 1
