#!/bin/bash
# Installs what is missing, builds with warnings as errors, and runs the tests; with --conda, on that route. Other
# arguments go to CTest.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/route.sh

install_packages build test
scripts/build.sh "${route[@]}" -DSHARDGRAD_BUILD_TESTS=ON -DSHARDGRAD_WERROR=ON
"${within[@]}" ctest --test-dir "$build" --parallel "$(nproc)" --output-on-failure --no-tests=error "$@"
