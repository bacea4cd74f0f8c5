#!/bin/bash
# How shuffled.tar.xz was made; like the other files here, it must never be made again. Its runs pin what resuming
# computes anew: the order of rows, the hold-out, dropout, and the hashes behind admission, crosses and fixed tables.
set -euo pipefail
apps=$(realpath "${1:?usage: make-shuffled.sh BUILD}/apps")
kept=$(dirname "$(realpath "$0")")
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
cd "$work"

keep() {
  local name=$1
  shift
  mpirun -n 2 "$apps/train_ctr" --train clicks.csv --out "$name" --dim 2 --hidden 4 --dropout 0.2 --holdout 0.1 \
    --batch-size 100 --block-size 25 --seed 3 --steps 6 "$@"
  "$apps/train_ctr" --out "$name" --resume --steps 16
  "$apps/predict_ctr" --model "$name" --input clicks.csv --output "$name-scores-16.txt"
  find "$name" -mindepth 1 -maxdepth 1 ! -name checkpoints -exec rm -r {} +
  rm -r "$name/checkpoints/step-16"
}
"$apps/shardgrad" make-clicks clicks.csv --rows 1000 --id-scale 0.002
keep dynamic --model deepfm --min-count 2 --ttl-steps 4
keep sharded --model wide_deep --cross user:site --tables sharded --rows 101 --partitions 3
tar --owner=0 --group=0 -cJf "$kept/shuffled.tar.xz" -- *
