#!/bin/sh
# Runs pytest on the checkout's package and a build's libraries. Tests find that build in $TEST_BUILD.
# Usage, from the top folder: pytest.sh BUILD_DIR [PYTEST_ARGUMENT...]
# TEST_PYTHON names an interpreter other than that of build/venv.
set -eu
TEST_BUILD=$(realpath "$1")
shift
python=${TEST_PYTHON:-build/venv/bin/python}
if ! "$python" -c 'import pytest' 2>/dev/null; then
    echo "SKIP: $python lacks pytest, which \`make test\` installs"
    exit 77
fi

export TEST_BUILD
export PYTHONPATH="$PWD/adapters/python:$PWD/tests/python/plugin"
export LD_LIBRARY_PATH="$TEST_BUILD${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
export OMP_NUM_THREADS="${OMP_NUM_THREADS:-1}"
exec "$python" -m pytest -p totals -p no:cacheprovider "$@"
