#!/bin/sh
# The public header compiles alone, without a warning, as each language that may include it.
# Usage, from the top folder: header.sh
set -eu
command -v c++ >/dev/null || { echo "SKIP: there is no C++ compiler"; exit 77; }

compile() {
    "$@" -pedantic -Wall -Wextra -Werror -Iinclude -fsyntax-only -
}

for standard in c99 c11; do
    compile cc -x c -std=$standard <<END
#include <concordia.h>
int write_row(concordia_store *store, concordia_address row)
{
    return concordia_write_view(store, "row", 0, CONCORDIA_ROWS(CONCORDIA_MEMORY_HOST, &row, 1, 8, 1));
}
END
done
for standard in c++11 c++17; do
    echo '#include <concordia.h>' | compile c++ -x c++ -std=$standard
done
