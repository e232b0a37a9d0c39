#!/usr/bin/env bash
# Every command behind docs/results.md. DATA holds emodb/, ravdess/, ami/, mosi/ and
# dialogue-labels/. It takes about an hour on two cores, and resumes where it stopped.
set -euo pipefail

cd "$(dirname "$0")/../.."
export PATH=$PWD/.venv/bin:$PATH DATA=${DATA:-../shared/data}
work=${BENCH_DIR:-exp/bench}
orders=(dwell sticky "$DATA/dialogue-labels/cped.csv" shuffled)

for corpus in emodb ravdess; do
  for preset in pretrained small; do
    exp=$work/${corpus}_$preset
    "recipes/$corpus/run.sh" --corpus "$DATA/$corpus" --data-dir "$work/$corpus" --exp-dir "$exp" \
      --preset $preset --dynamics dwell
    dtmn compare --exp-dir "$exp" --runs 3 "${orders[@]/#/--dynamics=}"
  done
done
ablate() { dtmn ablate --exp-dir "$work/ravdess_pretrained" "$@"; }
ablate --runs 3 --sweep ssr.label_share=0.1 --sweep tdnn.inputs=both,embedding --sweep tdnn.hmm_prior=false
ablate --runs 1 --set 'ablate.sweeps=[]'

python -m tests.benchmarks.mosi "$DATA/mosi/features.csv" "$work/mosi/all"
dtmn split-data --data-dir "$work/mosi"
dtmn extract-feats --exp-dir "$work/mosi_given" --data-dir "$work/mosi" --preset pretrained
for stage in train-ssr build-constraints train-sdtec; do dtmn $stage --exp-dir "$work/mosi_given"; done
dtmn compare --exp-dir "$work/mosi_given" --runs 3

folds() { dtmn cross-validate --data-dir "$work/$1" --exp-dir "$work/$1_$2" "${@:3}"; }
folds emodb folds --preset pretrained --folds loso --clips-only
for order in "${orders[@]}"; do
  folds ravdess folds --preset pretrained --folds "$DATA/ravdess/folds.tsv" --dynamics "$order"
done
for order in dwell shuffled; do folds emodb small_folds --preset small --set sdtec.gamma=30 --dynamics $order; done
folds emodb small_folds --set sdtec.gamma=0

python -m tests.benchmarks.accuracy
