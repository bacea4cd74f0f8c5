#!/bin/bash
# Fuzzes the parsers and the server's requests under the address and undefined-behaviour sanitizers, in build-fuzz/.
# usage: scripts/fuzz.sh [SECONDS_EACH [examples|decoder|numbers|requests|vectors]...]
# The corpus grows from run to run. An input that fails is kept as build-fuzz/NAME-crash-*.
set -euo pipefail
cd "$(dirname "$0")/.."

seconds=${1:-60}
if [[ ! $seconds =~ ^[1-9][0-9]*$ ]]; then
  sed -n '2,4s/^# //p' "$0"
  [[ $seconds == --help ]] && exit 0 || exit 2
fi
names=("${@:2}")
((${#names[@]})) || names=(examples decoder numbers requests vectors)

scripts/install-packages.sh build test fuzz
sanitizers='-fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all'
cmake -B build-fuzz -G Ninja -DCMAKE_CXX_COMPILER=clang++-19 -DCMAKE_BUILD_TYPE=Fuzz \
  -DCMAKE_CXX_FLAGS_FUZZ="-O1 -gline-tables-only -D_GLIBCXX_ASSERTIONS $sanitizers" \
  -DSHARDGRAD_BUILD_TESTS=ON -DSHARDGRAD_FUZZ=ON >/dev/null
cmake --build build-fuzz --parallel "$(nproc)" --target "${names[@]/#/fuzz_}"
[[ -d build-fuzz/models/sparse ]] || scripts/build.sh
cd build-fuzz

if [[ ! -d models/sparse ]]; then
  rm -rf models && mkdir models
  awk 'BEGIN { print "item,title"; for (i = 0; i < 30; ++i) print "i" i ",red hat " i }' >models/items.csv
  awk 'BEGIN { print "label,user,item,price,tags,vec,time"
               for (i = 0; i < 600; ++i) print i % 2 "," i % 41 ",i" i % 29 "," i / 7 ",a|t" i % 5 ",1 " i % 3 "," 1.7e9 + 60 * i }' \
    OFMT=%.0f CONVFMT=%.10g >models/log.csv
  ../build/apps/train_ctr --train models/log.csv --join item=models/items.csv --multi 'tags=|' --vector vec --time time \
    --text title --dim 2 --hidden 4 --epochs 1 --out models/clicks
  ../build/apps/train_retrieval --train models/log.csv --time time --user-features price --dim 4 --epochs 1 --out models/lists
  for i in {1..50}; do echo "$((i % 2)) $((i % 7)):1 9:0.$i"; done >models/log.svm
  ../build/apps/train_ctr --train models/log.svm --model lr --epochs 1 --out models/sparse
fi >models.log 2>&1

# seed TARGET NAME: puts the standard input into the corpus.
seed() { mkdir -p "corpus/$1" && cat >"corpus/$1/$2"; }
printf '\0user,price,age,label\r\n"a,""b""\nc",1.5,7,yes\r\nd,NA,5.0,no\r\n' | seed examples csv
printf '\x0e1;[a|b];2,5;1.234;007\n0;;1;12;1e5\n' | seed examples lists
printf '\x20sep=|\nA title\ny|x\n1|2\n|\n0|-3\n' | seed examples title
for label in 0 1; do
  printf '%s' "$label" && printf '\t%s' {1..12} '' 3e8141{10..35} && echo
done | { printf '\x01' && cat; } | seed examples criteo
printf '\0001 qid:1 3:1 7:0.5 # note\n-1 3:2 7:1\n' | seed examples libsvm
printf '\0001 0:3:1 a:7:0.5\n0 0:2:1 0:4:1\n' | seed examples libffm
printf '\xfe\xff\0a\0\r\x20\xac\xd8\x3d\xde\x00' | seed decoder utf16be
printf '\xff\xfea\0,\0b\0\n\0' | gzip | seed decoder gzip
printf 'a,b\r1,2\r' | zstd -q | seed decoder zstd
for number in -12.5e+3 +5,00 007.0 nan yes '[a|b]'; do printf '%s' "$number" | seed numbers "cell$number"; done
printf 'a 0.5 1\nb c -2 3e-1\n' | seed vectors glove
printf '2 2\na 0.5 1\nb 2 3\n' | seed vectors word2vec
printf '2 1\na \0\0\x80\x3f\nb \0\0\0\x40\n' | seed vectors binary
for type in "'<f4', 'fortran_order': False" "'>f2', 'fortran_order': True " "'<i8', 'fortran_order': True "; do
  printf '\x93NUMPY\x01\0\x3b\0%s%032d' "{'descr': $type, 'shape': (2, 2), }" 1 | seed vectors "npy${type:2:2}"
done
page='"price":1.5,"tags":["a",7,null],"vec":[1,-2e0],"time":1700000000'
number=0
for request in 'clicks:predict {"instances":[{"user":1,"item":"i2",'"$page"'}],"signature_name":""}' \
  'clicks/versions/1:predict {"inputs":{"user":[true,null],"item":["i1","\u00e9"],"title":["a b",["c"]]},"context":{'"$page"'}}' \
  'clicks:explain {"instances":[{"user":1,"item":"i2"}],"context":{'"$page"'}}' 'sparse:predict {"instances":["3:1 9:0.5"]}' \
  'lists:recommend {"user":3,"top":2,"history":["i1"],"exclude":["i3"],"items":["i4","i5",6]}' \
  'lists:recommend {"user":null,"rerank":"clicks","candidates":4,"context":{'"$page"'}}'; do
  printf '/v1/models/%s\n%s' "${request%% *}" "${request#* }" | seed requests "post$((++number))"
done
for target in /metrics /healthz /v1/models/lists /v1/models/clicks/metadata; do printf %s $target | seed requests "get$((++number))"; done

for name in "${names[@]}"; do
  echo "== $name"
  if ! "tests/fuzz/fuzz_$name" "corpus/$name" -max_total_time="$seconds" -max_len=2048 -timeout=10 \
    -artifact_prefix="$name-" >"$name.log" 2>&1; then
    tail -n 40 "$name.log"
    exit 1
  fi
  grep -E 'DONE|^Done' "$name.log"
done
