#!/bin/bash
# Configures and builds Release into build/, or with --conda into build-conda/. Other arguments go to CMake, as in
# -DSHARDGRAD_BUILD_TESTS=ON.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/route.sh

# A folder that has been configured keeps its generator.
generator=()
[[ -f $build/CMakeCache.txt ]] || generator=(-G Ninja)
"${within[@]}" cmake -B "$build" "${generator[@]}" --log-level=WARNING -DPython3_EXECUTABLE="$python" "$@"
"${within[@]}" cmake --build "$build" --parallel "$(nproc)"
