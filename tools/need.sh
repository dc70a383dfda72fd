# shellcheck shell=sh
# Installing what is missing, and nothing else. Sourced by scripts that run from the top folder.

venv=build/venv

die() {
    echo "$0: $*" >&2
    exit 1
}

# Whether we have one thing: a command, a /path, pc:LIBRARY, h:HEADER or py:MODULE.
have() {
    case $1 in
    pc:*) pkg-config --exists "${1#*:}" ;;
    h:*) echo "#include <${1#*:}>" | cc -E - ;;
    py:*) python3 -c "import ${1#*:}" ;;
    /*) test -e "$1" ;;
    *) command -v "$1" ;;
    esac >/dev/null 2>&1
}

as_root() {
    [ "$(id -u)" = 0 ] || set -- sudo "$@"
    "$@"
}

apt_get() {
    as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 "$@" >/dev/null
}

# Each argument is THING=PACKAGE: what `have` looks for, and the Debian package that brings it.
need_packages() {
    missing=
    for pair; do
        have "${pair%=*}" || missing="$missing ${pair#*=}"
    done
    [ -n "$missing" ] || return 0

    have apt-get || die "please install your system's equivalents of these Debian packages:$missing"
    by_hand="Run this as root, then try again: apt-get install$missing"
    [ "$(id -u)" = 0 ] || have sudo || die "packages are missing, and there is no sudo. $by_hand"
    echo "Installing with apt-get:$missing"
    # One unreachable source fails the update, but seldom the install.
    apt_get update || true
    # shellcheck disable=SC2086 # a list of package names
    apt_get install -y --no-install-recommends $missing || die "the install failed. $by_hand"
}

# pip, in an environment of our own under build/.
venv_pip() {
    if ! "$venv/bin/python" -c 'import pip' 2>/dev/null; then
        need_packages python3=python3 py:ensurepip=python3-venv
        python3 -m venv --clear "$venv" || die "cannot make a Python environment in $venv"
    fi
    "$venv/bin/python" -m pip --disable-pip-version-check "$@"
}

# Usage: unpack_wheels FOLDER REQUIREMENT...
unpack_wheels() {
    rm -rf "$1"
    venv_pip install --quiet --no-deps --no-compile --only-binary :all: --target "$@"
}

# For these two, each argument is a pip requirement.
have_wheels() {
    [ -d "$venv" ] && venv_pip install --quiet --no-index "$@" 2>/dev/null
}

need_wheels() {
    have_wheels "$@" && return 0
    echo "Installing with pip into $venv: $*"
    venv_pip install --quiet "$@" || die "cannot install $*"
}

# need_conda FOLDER PACKAGE: installs that from conda-forge, unless it is there. It may fail.
need_conda() {
    [ "$(cat "$1/installed" 2>/dev/null)" != "$2" ] || return 0
    if ! have micromamba; then
        echo "There is no micromamba to install $2 with, so the tests that need it will be skipped."
        return 1
    fi
    echo "Installing with micromamba into $1: $2"
    rm -rf "$1"
    if ! micromamba create --quiet --yes --prefix "$PWD/$1" --channel conda-forge "$2"; then
        rm -rf "$1"
        return 1
    fi
    echo "$2" >"$1/installed"
}
