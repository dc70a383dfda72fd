#!/bin/sh
# Gives the tests conda-forge's SeaweedFS (77 MB), an S3-compatible server. If it cannot be fetched
# they report a skip. Run it from the top folder.
set -eu
. tools/need.sh
package=seaweedfs=4.18
folder=build/seaweedfs

(need_wheels pytest==9.2.0) || true
(need_packages openssl=openssl) || true

[ "$(cat "$folder/installed" 2>/dev/null)" != "$package" ] || exit 0
if ! have micromamba; then
    echo "There is no micromamba to install SeaweedFS with, so the replicas' tests will be skipped."
    exit 0
fi
echo "Installing with micromamba into $folder: $package"
rm -rf "$folder"
micromamba create --quiet --yes --prefix "$PWD/$folder" --channel conda-forge "$package" ||
    { rm -rf "$folder" && exit 0; }
echo "$package" >"$folder/installed"
