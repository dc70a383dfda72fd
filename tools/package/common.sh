# shellcheck shell=sh
# What the tarball, the wheel and the GPU kit share: each is an installation that can be moved.

die() {
    echo "$0: $*" >&2
    exit 1
}

# Installs into a new folder in place of the prefix.
# Usage: stage_install BUILD_DIR PREFIX FOLDER [MESON_INSTALL_OPTION...]
stage_install() (
    from=$1 configured=$2 to=$(realpath "$3")
    shift 3
    # The record of a real installation, which `ninja uninstall` reads, must outlive ours.
    record=$from/meson-logs/install-log.txt
    exec 9<"$from"
    flock 9
    [ ! -e "$record" ] || mv -f "$record" "$record.kept"
    trap 'rm -rf "$record" "$to.root"; [ ! -e "$record.kept" ] || mv "$record.kept" "$record"' EXIT
    meson install -C "$from" --no-rebuild --quiet --destdir "$to.root" "$@"
    mv -T "$to.root$configured" "$to"
)

# Runs a command on a folder's programs and libraries. Usage: with_binaries FOLDER COMMAND...
with_binaries() (
    folder=$1
    shift
    find "$folder" -type f \( -perm -u+x -o -name '*.so*' \) \
        -exec sh -c 'head -c 4 "$1" | grep -q ELF' sh {} \; -exec "$@" {} +
)

# Prints the oldest glibc that has every symbol that a folder's binaries use.
glibc_needed() {
    with_binaries "$1" objdump -p | sed -n 's/.* GLIBC_\([0-9.]*\)$/\1/p' | sort -V | tail -n 1
}
