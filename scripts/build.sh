#!/bin/bash
# Configures and builds Release into build/. Arguments go to CMake, as in -DSHARDGRAD_BUILD_TESTS=ON.
set -euo pipefail
cd "$(dirname "$0")/.."

# A folder that has been configured keeps its generator.
generator=()
[[ -f build/CMakeCache.txt ]] || generator=(-G Ninja)
cmake -B build "${generator[@]}" --log-level=WARNING "$@"
cmake --build build --parallel "$(nproc)"
