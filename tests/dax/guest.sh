# shellcheck shell=sh
# The guest's first and only program. run.sh sets $build before it.
set -eu
trap 'reboot -f' EXIT
export PATH="/usr/bin:/sbin:/bin:${build:?}/tools/ckptctl:$build/tests/ckptctl"
mkdir -p /proc /sys /dev /mnt /tmp
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
mkdir /dev/shm
mount -t tmpfs tmpfs /dev/shm
modprobe -a nfit nd_pmem dax_pmem device_dax crc32c_generic ext4
echo "dax: Linux $(uname -r)"

# Usage: expect CODE WORDS COMMAND...
expect() {
    code=$1 words=$2 status=0
    shift 2
    "$@" >/tmp/output 2>&1 || status=$?
    if [ "$status" != "$code" ] || ! grep -q -- "$words" /tmp/output; then
        echo "dax: FAILED: $* exited with $status, not $code with \"$words\":"
        cat /tmp/output
        exit 1
    fi
    echo "ok: $*"
}

until [ -e /dev/pmem0 ] && [ -e /dev/pmem1 ]; do sleep 1; done
ndctl create-namespace -f -e namespace1.0 -m fsdax >/dev/null
mke2fs -q -t ext4 -b 4096 /dev/pmem1
mount -o dax /dev/pmem1 /mnt
echo text | CONCORDIA_SIZE=4M put /mnt/store model note
expect 0 'medium  *pmem$' ckptctl status /mnt/store
expect 0 'or a power loss' ckptctl status /mnt/store
expect 0 PASS ckptctl drill --kills 10 --folder /mnt --size 4M -- subject

# What a raw namespace held is still there once it is a device.
yes other | dd of=/dev/pmem0 bs=1M seek=4 count=1 iflag=fullblock conv=fsync 2>/dev/null
ndctl create-namespace -f -e namespace0.0 -m devdax >/dev/null
export CONCORDIA_STORE=/dev/dax0.0
expect 3 'not a Concordia store' ckptctl status $CONCORDIA_STORE
expect 1 'set CONCORDIA_OVERWRITE' subject
export CONCORDIA_OVERWRITE=$CONCORDIA_STORE
expect 1 'which has' env CONCORDIA_SIZE=1G put $CONCORDIA_STORE 'subject' note </dev/null
put $CONCORDIA_STORE 'subject' note </dev/null
expect 0 'of 124.0 MiB' ckptctl status $CONCORDIA_STORE
CONCORDIA_FAULT=kill-commit@9 subject || true
expect 0 'epoch 9, step 8' ckptctl status $CONCORDIA_STORE
expect 0 'pmem (devdax)' ckptctl status $CONCORDIA_STORE
expect 0 'or a power loss' ckptctl status $CONCORDIA_STORE
[ "$(subject)" = "$(CONCORDIA_STORE=/dev/shm/undisturbed subject)" ]
expect 0 'opened_step  *8 ' ckptctl status $CONCORDIA_STORE
expect 0 'the rest is zeros' ckptctl compact --erase $CONCORDIA_STORE
expect 0 'is sound' ckptctl verify $CONCORDIA_STORE
chmod o+r $CONCORDIA_STORE
expect 1 'every user can open' subject
echo "dax: passed"
