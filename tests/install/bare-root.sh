#!/bin/sh
# Uses the tarball in a bare Debian root, as nobody, from a path with a space: first with neither
# NVRTC nor a compiler, then with the oldest NVRTC and with 13. It needs root, for chroot and mount.
# Usage, from the top folder: bare-root.sh TARBALL. DEBIAN_MIRROR names a mirror.
. tools/need.sh
[ "$(id -u)" = 0 ] || die "this needs root, to make a Debian root and enter it"
. tests/kit/common.sh
need_packages /usr/sbin/debootstrap=debootstrap
root=$scratch/root
prefix='/opt/a serving image/concordia'

# Runs a shell command there. The mounts are private to it, and end with it.
# Usage: inside USER COMMAND
inside() {
    # shellcheck disable=SC2016 # for the inner shell
    unshare --mount sh -ec 'mount -t proc proc "$0/proc"; mount -t tmpfs tmpfs "$0/dev/shm"
        exec chroot "$@"' "$root" --userspec="$1" "$root" env -i prefix="$prefix" \
        PATH="$prefix/bin:/usr/sbin:/usr/bin" sh -ec "HOME=\$(mktemp -d); export HOME; cd; $2"
}

# Usage: fails COMMAND PATTERN_IN_ITS_OUTPUT...
fails() {
    ! inside nobody "$1" >"$scratch/output" 2>&1 || fail "this succeeded: $1"
    cat "$scratch/output"
    shift
    expect "$scratch/output" "$@"
}

echo "Making a bare root."
mkdir -p build/debs
/usr/sbin/debootstrap --variant=minbase --cache-dir="$PWD/build/debs" bookworm "$root" \
    ${DEBIAN_MIRROR:+"$DEBIAN_MIRROR"} >"$scratch/output" || fail "$(tail "$scratch/output")"
mkdir -p "$root$prefix"
tar -C "$root$prefix" --strip-components=1 -xf "$1"
install -m 755 tests/install/use.sh "$root/opt"
unpack_wheels "$root/opt/12" nvidia-cuda-nvrtc-cu12==12.0.76
unpack_wheels "$root/opt/13" nvidia-cuda-nvrtc==13.0.88
chmod -R a+rX "$root/opt"
nvrtc_12=CONCORDIA_NVRTC=/opt/12/nvidia/cuda_nvrtc/lib/libnvrtc.so.12
nvrtc_13=CONCORDIA_NVRTC=/opt/13/nvidia/cu13/lib/libnvrtc.so.13

echo "With no NVRTC and no compiler, host memory works, and the rest says what it lacks."
cc examples/first.c -I"$root$prefix/include" -L"$root$prefix/lib" -Wl,-rpath,"$prefix/lib" \
    -lconcordia -o "$root/opt/first"
inside nobody 'ckptctl drill --kills 3 -- /opt/first
    ckptctl run --store store -- /opt/first | grep -x "27 takes 111 hops"; ckptctl verify store'
fails 'ckptctl doctor' '^driver +failed' '^nvrtc +failed' '^preload +ok' '^softgpu +warning .* cc'
fails 'ckptctl drill --softgpu' 'NVRTC.*set CONCORDIA_NVRTC'
fails "$nvrtc_13 ckptctl drill --softgpu" 'C compiler'

echo "Adding a compiler."
inside root 'apt-get -qq update; apt-get -qq install --no-install-recommends gcc libc6-dev pkgconf' \
    >"$scratch/output" 2>&1 || fail "$(tail "$scratch/output")"
inside nobody "$nvrtc_12 /opt/use.sh \"\$prefix\""
inside nobody "$nvrtc_13 /opt/use.sh \"\$prefix\""
echo "bare root: passed"
