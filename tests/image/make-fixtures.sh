#!/bin/sh
# Makes fixtures/ afresh from kernels.cu, and writes what cuobjdump sees in them to listings/.
# Usage: make-fixtures.sh CUDA_12_BIN CUDA_13_BIN CUOBJDUMP
# The folders need ptxas and fatbinary, and the second also nvcc. These were 12.8.93 and 13.0.88.
set -eu
old=$(realpath "$1") new=$(realpath "$2") cuobjdump=$(realpath "$3")
cd "$(dirname "$0")"
rm -rf fixtures listings
mkdir fixtures listings
cd fixtures
cp ../kernels.cu .

"$new/nvcc" -ptx -arch=compute_80 kernels.cu -o sm_80.ptx
retarget() {
    sed "s/^\.version .*/.version $1/; s/^\.target .*/.target $2/" sm_80.ptx >"$3"
}
retarget 8.7 sm_80 old.tmp
retarget 9.0 sm_90a sm_90a.tmp
retarget 9.0 sm_100f sm_100f.tmp

for target in sm_80 sm_90a sm_100a; do
    "$old/ptxas" -arch $target old.tmp -o cuda12-$target.cubin
done
for target in sm_90 sm_90a sm_100f; do
    "$new/ptxas" -arch $target sm_80.ptx -o cuda13-$target.cubin
done
"$new/ptxas" -arch sm_90 --compile-only sm_80.ptx -o cuda13-relocatable.cubin

"$old/fatbinary" --create lz4.fatbin --compress-all --cmdline='-maxrregcount 32' \
    --image3=kind=elf,sm=80,file=cuda12-sm_80.cubin --image3=kind=ptx,sm=80,file=old.tmp
"$new/fatbinary" --create plain.fatbin --compress=false \
    --image3=kind=elf,sm=90,file=cuda13-sm_90.cubin --image3=kind=ptx,sm=80,file=sm_80.ptx
"$new/fatbinary" --create zstd.fatbin --compress-all \
    --image3=kind=elf,sm=90a,file=cuda13-sm_90a.cubin --image3=kind=ptx,sm=90a,file=sm_90a.tmp \
    --image3=kind=elf,sm=100f,file=cuda13-sm_100f.cubin --image3=kind=ptx,sm=100f,file=sm_100f.tmp
"$new/nvcc" -fatbin -gencode arch=compute_90,code=lto_90 -rdc=true kernels.cu -o lto.fatbin

# Host files, each with an sm_80 cubin and PTX. Stripping takes out the names of temporary files.
host() {
    output=$1
    shift
    "$new/nvcc" -arch=sm_80 -Xfatbin --compress-all -Xcompiler -fPIC -cudadevrt none \
        "$@" -o "$output"
    strip --strip-unneeded "$output"
}
host whole.o -c kernels.cu
host relocatable.o -dc kernels.cu
host link.o -dlink relocatable.o
host linked.so -shared -cudart none relocatable.o link.o
rm kernels.cu link.o ./*.tmp
chmod 644 ./*

# A line for each kernel: its name, its registers, and offset+bytes of each parameter.
for cubin in *.cubin; do
    "$cuobjdump" -elf "$cubin" | awk '
        function number(hex) { command = "printf %d " hex; command | getline hex; close(command); return hex }
        /register count:/ { sub(/\(.*/, "", $3); registers[$3] = $NF }
        /^\.nv\./ { kernel = $1; sub(/^\.nv\.info\./, "", kernel) }
        /Ordinal/ { layout[kernel] = " " number($10) "+" number($13) layout[kernel] }
        END { for (name in registers) if (name !~ /^_Z/) print name, registers[name] layout[name] }
    ' | sort >"../listings/$cubin.txt"
done

# A line for each part: its kind and its target.
for fatbin in lz4.fatbin plain.fatbin zstd.fatbin; do
    "$cuobjdump" "$fatbin" | awk '/^Fatbin/ { kind = $2 } /^arch = / { print kind, $3 }' \
        >"../listings/$fatbin.txt"
done
