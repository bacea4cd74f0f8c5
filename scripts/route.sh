# shellcheck shell=bash
# For scripts that take --conda first, to be sourced from the root of the checkout. It takes that argument off, and
# sets `route` to it, `build` to the build folder, and `within` to the words that run a command with the route's tools.
# shellcheck disable=SC2034
if [[ ${1:-} == --conda ]]; then
  shift
  route=(--conda) build=build-conda within=(scripts/in-conda) python=$PWD/build-conda/env/bin/python3
else
  route=() build=build within=() python=/usr/bin/python3
fi

# Installs these groups of packages.txt, which the conda route has no need of.
install_packages() {
  ((${#route[@]})) || scripts/install-packages.sh "$@"
}
