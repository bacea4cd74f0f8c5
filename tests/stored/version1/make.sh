#!/bin/bash
# How the files beside this one were made. They stand for what users have on their disks, so a release that
# cannot read them has a fault, which making them again would only hide.
set -euo pipefail
apps=$(realpath "${1:?usage: make.sh BUILD}/apps")
kept=$(dirname "$(realpath "$0")")
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
cd "$work"

"$apps/shardgrad" make-clicks clicks.csv --rows 64 --id-scale 0.001
mpirun -n 2 "$apps/train_ctr" --train clicks.csv --label clicked --ignore site,category --out run \
  --model deepfm --dim 2 --hidden 4 --numeric-encoding both --dropout 0 --max-keys 1000 \
  --optimizer adagrad --lr 0.1 --initial-accumulator 0.1 --dense-optimizer adam --dense-lr 0.01 \
  --l2 0.001 --dense-l2 0 --batch-size 16 --block-size 8 --no-shuffle --seed 1 --steps 6
rm -rf "$kept/model" "$kept/checkpoints"
mkdir "$kept/checkpoints"
cp -r clicks.csv run/model "$kept"
cp -r run/checkpoints/step-6 "$kept/checkpoints"
"$apps/predict_ctr" --model run --input clicks.csv --output "$kept/scores-6.txt"
"$apps/train_ctr" --out run --resume --steps 10
"$apps/predict_ctr" --model run --input clicks.csv --output "$kept/scores-10.txt"

# shuffled.tar.xz pins what resuming computes anew: the order of rows, the hold-out, dropout, and the hashes behind
# admission, crosses and fixed tables.
mkdir shuffled
cd shuffled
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
