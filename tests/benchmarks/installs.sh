#!/usr/bin/env bash
# Installs dtmn from a built wheel and from a git URL, each in a new environment outside the
# checkout, and uses it there. The git install takes the last commit.
set -euo pipefail

root=$(cd "$(dirname "$0")/../.." && pwd -P)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
"$root/.venv/bin/python" -m build --outdir dist "$root" >build.log

for source in dist/*.whl "git+file://$root"; do
  rm -rf env study results
  "${PYTHON:-python3}" -m venv env
  env/bin/pip install --quiet --no-compile "$source"
  env/bin/dtmn synthesise corpus --words 4
  env/bin/dtmn analyze "${AUDIO:-corpus/speech/simulated/nyc1}" --out results
  test -s results/index.html
  env/bin/dtmn init-recipe susas study
  study/run.sh --corpus corpus --preset "$root/tests/tiny.toml"
  test -s study/exp/susas/09_report/report.html
  echo "ok   installed from $source"
done
