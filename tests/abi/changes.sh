#!/bin/sh
# interface.py refuses each kind of incompatible change, and allows additions. Run from the top folder.
. tests/kit/common.sh
command -v abidiff >/dev/null || skip "there is no abidiff; \`make test\` installs abigail-tools"
soname=libconcordia.so.0

# Makes a header and a library with empty functions. Usage: edit HEADER_SED_SCRIPT [MAP_SED_SCRIPT]
edit() {
    sed -E "$1" include/concordia.h >"$scratch/concordia.h"
    sed -E "${2-}" api/concordia.map >"$scratch/map"
    sed -n 's/^ *\(concordia_.*\);$/void \1(void) {}/p' "$scratch/map" |
        cc -x c - -shared "-Wl,-soname,$soname,--version-script=$scratch/map" -o "$scratch/library"
}

interface() {
    tests/abi/interface.py "$1" "$scratch" "$scratch/concordia.h" "$scratch/library" >"$scratch/report"
}

# Usage: refused PATTERN_IN_THE_REPORT HEADER_SED_SCRIPT [MAP_SED_SCRIPT]
refused() {
    edit "$2" "${3-}"
    ! interface check || fail "this passed: $*"
    expect "$scratch/report" "$1" '^These changes break programs'
}

edit ''
interface record
grow='/struct concordia_group \*group;/a uint32_t added;'

refused '1 Removed' '' '/concordia_drop;/d'
refused 'concordia_drop' '/^int concordia_drop/d'
refused 'Removed' '' 's/CONCORDIA_1/CONCORDIA_2/'
refused 'concordia_wait' '/^int concordia_wait/s/int timeout_ms/long timeout_ms/'
refused 'concordia_keep' '/^int concordia_keep/s/\);/, int more);/'
refused 'concordia_ticket' 's/uint64_t concordia_ticket/uint32_t concordia_ticket/'
refused 'rank at bit' 's/uint32_t rank, size;/uint32_t size, rank;/'
refused 'capacity at bit' 's/uint64_t capacity;/uint64_t room;/'
refused 'capacity at bit' 's/uint64_t capacity;/uint64_t added; &/'
refused 'concordia_point' '/uint64_t history;/a uint64_t added;'
refused 'capacity' "s/uint64_t capacity;/double capacity;/; $grow"
refused 'gather|concordia_group' "s/void \*all, size_t bytes/void *all, int bytes/; $grow"
refused 'CONCORDIA_VOID = 8' 's/CONCORDIA_VOID = 8/CONCORDIA_VOID = 80/'
refused 'CONCORDIA_BUSY' '/^ *CONCORDIA_BUSY =/d'
refused 'CONCORDIA_NAME_MAX 255' 's/NAME_MAX 255/NAME_MAX 127/'
soname=libconcordia.so.1
refused 'SONAME' ''
soname=libconcordia.so.0

# shellcheck disable=SC2016 # sed's last line
edit "$grow
/CONCORDIA_TRACK_DECLARED =/i CONCORDIA_TRACK_ADDED = 100,
/^#define CONCORDIA_FOREVER/a #define CONCORDIA_ADDED 1
/^int concordia_drop/a int concordia_added(void);" '$a CONCORDIA_ADDED {\n concordia_added;\n};'
interface check || fail "additions were refused: $(cat "$scratch/report")"

# Once recorded they are promises too, and the padding after the new field stays empty.
interface record
expect "$scratch/concordia.abi" "name='concordia_added'" "name='added'" CONCORDIA_TRACK_ADDED
expect "$scratch/constants.txt" 'CONCORDIA_ADDED 1'
cp "$scratch/concordia.h" "$scratch/grown.h"
sed 's/^uint32_t added;/& uint32_t in_padding;/' "$scratch/grown.h" >"$scratch/concordia.h"
! interface check || fail "a field in the padding passed"
expect "$scratch/report" in_padding
