#!/bin/bash
# Installs what is missing, builds, and trains on a synthetic click log with two ranks. With --conda it needs no
# root and no Debian, and the build reads Parquet.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/route.sh

install_packages build
scripts/build.sh "${route[@]}"

mkdir -p runs
rm -rf runs/quickstart
"$build/apps/shardgrad" make-clicks runs/clicks.csv --rows 500000 --seed 1 >/dev/null
best=$("$build/apps/shardgrad" make-clicks runs/clicks-test.csv --rows 100000 --seed 2 2>&1)

launcher=("${within[@]}" mpirun -n 2 --oversubscribe --bind-to none)
((EUID != 0)) || launcher+=(--allow-run-as-root)
train=("${launcher[@]}" "$build/apps/train_ctr" --train runs/clicks.csv --eval runs/clicks-test.csv
  --out runs/quickstart)
echo "+ ${train[*]}"
result=$("${train[@]}")
echo "$result"

echo
echo "$(grep -o 'AUC [0-9.]*' <<<"$result"), beside the ${best##*; }. The run is in runs/quickstart."
echo "For Python: PYTHONPATH=$build/python $python"
