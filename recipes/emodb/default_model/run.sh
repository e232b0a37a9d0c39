#!/usr/bin/env bash
# Trains the package's default model on every EmoDB speaker. Usage: run.sh MODEL [CORPUS]
set -eo pipefail

here=$(cd "$(dirname "$0")" && pwd -P)
work=${WORK:-$here/../../../exp/default_model}
dtmn=${DTMN:-dtmn}

# Boredom and disgust are left out: on other corpora they absorb neutral and sad speech.
"$dtmn" prepare emodb --data-dir "$work/emodb" ${2:+--corpus "$2"} \
  --only label=anger,fear,happiness,neutral,sadness
"$dtmn" split-data --data-dir "$work/emodb" --dev-share 0 --test-share 0
"$dtmn" extract-feats --exp-dir "$work" --data-dir "$work/emodb" --preset "$here/preset.toml"
"$dtmn" train-ssr --exp-dir "$work"
"$dtmn" export --exp-dir "$work" --out "$1" --clips-only --other-corpora --card "$here/card.txt"
