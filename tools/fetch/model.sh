#!/bin/sh
# Fetches the demo's model (Apache 2.0, 259 MiB) into a folder, which appears only once it is whole.
# HF_ENDPOINT names a mirror, and HF_HUB_OFFLINE=1 forbids the download.
# Usage: model.sh DEST
set -eu

model=HuggingFaceTB/SmolLM2-135M-Instruct
revision=12fd25f77366fa6b3b4b768ec3050bf629380bac
checksums='8eb740e8bbe4cff95ea7b4588d17a2432deb16e8075bc5828ff7ba9be94d982a config.json
87b916edaaab66b3899b9d0dd0752727dff6666686da0504d89ae0a6e055a013 generation_config.json
4ec77d44f62efeb38d7e044a1db318f6a939438425312dfa333b8382dbad98df tokenizer_config.json
9ca9acddb6525a194ec8ac7a87f24fbba7232a9a15ffa1af0c1224fcd888e47c tokenizer.json
5af571cbf074e6d21a03528d2330792e532ca608f24ac70a143f6b369968ab8c model.safetensors'

die() {
    printf 'Cannot fetch %s: %s.\n' "$model" "$1" >&2
    exit 1
}

# has FILE SHA256
has() {
    [ -f "$1" ] && [ "$(sha256sum <"$1")" = "$2  -" ]
}

is_whole() {
    echo "$checksums" | while read -r checksum name; do
        has "$1/$name" "$checksum" || exit 1
    done
}

# download NAME SHA256, into the current folder. An interrupted download is continued.
download() {
    has "$1" "$2" && return
    progress=--no-progress-meter
    [ "$1" = model.safetensors ] && [ -t 2 ] && progress=--progress-bar
    status=0
    curl --fail --location "$progress" --connect-timeout 10 --speed-limit 1000 --speed-time 60 \
        --continue-at - --output "$1" --url "$endpoint/$model/resolve/$revision/$1" || status=$?
    has "$1" "$2" && return
    case $status in
    0) rm -f "$1" && die "$1 does not have the expected checksum" ;;
    22 | 33 | 36) rm -f "$1" ;; # refused: perhaps because of the part that is here
    esac
    die "the download of $1 failed"
}

case $#:${1-} in
1:[!-]*) dest=${1%/} ;;
*) echo "Usage: model.sh DEST" >&2 && exit 2 ;;
esac
endpoint=${HF_ENDPOINT:-https://huggingface.co}
endpoint=${endpoint%/}

is_whole "$dest" && exit
if [ -e "$dest" ] && [ -n "$(ls -A "$dest")" ]; then
    die "$dest holds something else, or a damaged copy; remove it"
fi
case $(echo "${HF_HUB_OFFLINE-}" | tr '[:lower:]' '[:upper:]') in
1 | ON | YES | TRUE) die "HF_HUB_OFFLINE is set" ;;
esac
command -v curl >/dev/null || die "curl is not installed"

printf 'Fetching %s (259 MiB) into %s\n' "$model" "$dest" >&2
mkdir -p "$dest.partial"
echo "$checksums" | (
    CDPATH='' cd "$dest.partial"
    while read -r checksum name; do
        download "$name" "$checksum"
    done
)
mv -T "$dest.partial" "$dest"
