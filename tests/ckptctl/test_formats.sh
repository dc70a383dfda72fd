#!/bin/sh
# Usage, from the top folder: test_formats.sh CKPTCTL PUT
set -eu
python=build/venv/bin/python
if ! "$python" -c 'import numpy, prometheus_client' 2>/dev/null; then
    echo "SKIP: numpy and prometheus-client are not installed; make test installs them"
    exit 77
fi
CONCORDIA_SIZE=16M exec "$python" tests/ckptctl/formats.py "$@"
