#!/bin/bash
# Installs what is missing, builds with warnings as errors, and runs the tests. Arguments go to CTest.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/install-packages.sh build test
scripts/build.sh -DSHARDGRAD_BUILD_TESTS=ON -DSHARDGRAD_WERROR=ON
ctest --test-dir build --parallel "$(nproc)" --output-on-failure --no-tests=error "$@"
