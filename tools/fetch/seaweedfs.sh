#!/bin/sh
# Gives the tests conda-forge's SeaweedFS (77 MB), an S3-compatible server. If it cannot be fetched
# they report a skip. Run it from the top folder.
set -eu
. tools/need.sh

(need_wheels pytest==9.2.0) || true
(need_packages openssl=openssl) || true
need_conda build/seaweedfs seaweedfs=4.18 || true
