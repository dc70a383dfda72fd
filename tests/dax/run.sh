#!/bin/sh
# Boots Debian's kernel in QEMU with two emulated NVDIMMs, and runs guest.sh on real devdax and fsdax.
# Usage, from the top folder: run.sh BUILD_DIR
set -eu
. tools/need.sh
build=$(cd "$1" && pwd)
work=$build/dax root=$build/dax/root

need_packages qemu-system-x86_64=qemu-system-x86 ndctl=ndctl busybox=busybox cpio=cpio \
    /sbin/mke2fs=e2fsprogs /sbin/depmod=kmod

# The kernel is only unpacked, never installed.
if [ ! -d "$work/kernel" ]; then
    package=$(apt-cache depends linux-image-amd64 | awk '/Depends: linux-image/ { print $2; exit }')
    echo "Downloading $package into $work."
    mkdir -p "$work"
    (cd "$work" && apt-get -qq download "$package" && dpkg-deb -x "$package"_*.deb kernel)
fi
release=$(basename "$(find "$work/kernel" -maxdepth 4 -path '*/lib/modules/*' | head -n 1)")

rm -rf "$root"
mkdir -p "$root/bin" "$root/lib/modules/$release"
find "$work/kernel" -type f | grep -E '/(nvdimm|drivers/dax|nfit|ext4|jbd2)/|/(mbcache|crc16|crc32c_generic)\.ko' |
    xargs cp -t "$root/lib/modules/$release"
/sbin/depmod -b "$root" "$release" 2>/dev/null

# Each goes where it lies here, so that ckptctl finds its parts.
set -- "$build/tools/ckptctl/ckptctl" "$build/tests/ckptctl/subject" "$build/tests/ckptctl/put" \
    "$build/interpose/libconcordia-preload.so" "$(command -v ndctl)" "$(command -v busybox)" \
    /sbin/mke2fs "$(pkg-config --variable=libdir libpmem2)/libpmem2.so.1"
{ printf '%s\n' "$@" && ldd "$@" | grep -o '/[^ :]*'; } | sort -u | while read -r file; do
    mkdir -p "$root$(dirname "$file")"
    cp "$file" "$root$file"
done
for applet in $(busybox --list | grep -vx busybox); do
    ln -s "$(command -v busybox)" "$root/bin/$applet"
done
{ echo '#!/bin/sh' && echo "build='$build'" && cat tests/dax/guest.sh; } >"$root/init"
chmod +x "$root/init"
(cd "$root" && find . | cpio --quiet -o -H newc) >"$work/initrd"

set --
for number in 0 1; do
    set -- "$@" -object "memory-backend-ram,id=memory$number,size=128M" \
        -device "nvdimm,memdev=memory$number"
done
timeout 900 qemu-system-x86_64 -machine pc,nvdimm=on -cpu max -m 1G,slots=2,maxmem=4G "$@" -nic none \
    -nographic -no-reboot -kernel "$work/kernel/boot/vmlinuz-$release" -initrd "$work/initrd" \
    -append 'console=ttyS0 quiet panic=-1' </dev/null | tr -d '\r' >"$work/log"
sed -n 's/.*dax: Linux/dax: Linux/; /dax: Linux/,$p' "$work/log"
grep -q '^dax: passed' "$work/log" || die "failed; the guest's whole output is in $work/log"
