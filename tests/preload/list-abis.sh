#!/bin/sh
# Prints every ABI of every entry point that a toolkit declares, as rows like the table's, but without
# looking at the table. Usage: list-abis.sh INCLUDE_FOLDER
set -eu

# The typedefs give names and versions. The symbol of a name's Nth ABI ends in _vN, and a per-thread
# variant belongs to the ABI that was current at its version. lookups.sh checks this against cuda.h.
sed -n 's/.*\* *PFN_cu\([A-Za-z0-9]*\)_v\([0-9]*\)\(_pt..\)\{0,1\} *).*/\1 \2 \3/p' \
    "$1"/cuda*Typedefs.h | LC_ALL=C sort -u -k1,1 -k2,2n -k3,3 | awk '
    NF == 2 { abis[$1]++ }
    { printf "ROW(%s, %s, %s, %s, )\n", $1, (abis[$1] > 1 ? "_v" abis[$1] : ""), $2, $3 }
    END { print "#undef ROW"; exit NR == 0 }'
