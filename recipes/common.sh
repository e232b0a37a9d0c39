# shellcheck shell=bash
# What every recipe shares: its options, and the stages after data preparation.
# A run.sh sets $recipe, $here, $root and its defaults, sources this file, and defines prepare_data.
# It keeps to bash 3.2, which macOS ships, and where `set -u` trips over empty arrays.

: "${recipe:?}" "${here:?}" "${default_preset:?}"
root=$(cd "${root:?}" && pwd -P) # holds data/ and exp/
: "${installed:=$root/.venv/bin/dtmn}"

stage=0
stop_stage= # 9 unless given: 10 and 11 retrain many systems, so they run only when asked for
exp_dir=$root/exp/$recipe
corpus=
data_dir=
remembered=() # for `dtmn configure`
preparing=()  # for `dtmn prepare`
ordering=()   # for `dtmn make-sequences`
parallel=()
device=()
force=()

usage() {
  cat <<USAGE
Usage: $0 [options]

  --stage N          first stage to run (0)
  --stop-stage M     last stage to run (9; 10 is compare, 11 is ablate)
  --corpus DIR       the corpus (custom: --table FILE)
  --data-dir D       where data directories go ($root/data/$recipe)
  --exp-dir E        where results go ($root/exp/$recipe)
  --preset P         small, pretrained, paper, or a TOML file ($default_preset)
  --set KEY=VALUE    one setting, as in hmm.states=40; repeatable
  --seed S           seeds training, never the split (0)
  --dynamics D       order of constructed sequences: sticky, dwell, shuffled, or a table
  --nj N             parallel jobs (one a core)
  --slurm K=V,...    run those jobs on Slurm
  --device D         auto, cpu, cuda or cuda:N
  --allow-pipes      run the commands in wav.scp
  --force            redo stages that are up to date
  --conversations TABLE, --label-map FILE, --only COLUMN=VALUE,
  --per-recording-speakers, --url URL
                     as for \`dtmn prepare\`

An experiment remembers its corpus, preset, seed and settings.
Example: $0 --stage 5 --set hmm.states=40
USAGE
}

fail() {
  echo "$0: error: $*" >&2
  exit 2
}

parse_options() {
  local name value
  while [ $# -gt 0 ]; do
    name=${1%%=*}
    name=${name//_/-}
    case $name in
      -h | --help) usage && exit 0 ;;
      --force) force=(--force) && shift && continue ;;
      --allow-pipes) parallel+=("$name") && shift && continue ;;
      --per-recording-speakers) preparing+=("$name") && shift && continue ;;
    esac
    case $1 in
      --*=*) value=${1#*=} ;;
      *) value=${2:-} && shift ;;
    esac
    case $name in
      --stage) stage=$value ;;
      --stop-stage) stop_stage=$value ;;
      --corpus | --table) corpus=$value ;;
      --exp-dir) exp_dir=$value ;;
      --data-dir | --preset | --seed | --set) remembered+=("$name" "$value") ;;
      --conversations | --label-map | --only | --url) preparing+=("$name" "$value") ;;
      --dynamics) ordering+=("$name" "$value") ;;
      --nj | --slurm) parallel+=("$name" "$value") ;;
      --device) device=("$name" "$value") ;;
      *) fail "unknown option '$name'. See --help." ;;
    esac
    [ -n "$value" ] || fail "$name needs a value. See --help."
    shift
  done
  : "${stop_stage:=$(case $stage in (1[01]) echo "$stage" ;; (*) echo 9 ;; esac)}"
  for value in "$stage" "$stop_stage"; do
    case $value in [0-9] | 1[01]) ;; *) fail "stages are numbered 0 to 11, not '$value'." ;; esac
  done
  [ "$stage" -le "$stop_stage" ] || fail "--stage $stage is after --stop-stage $stop_stage."
  if [ "$stage" -gt 0 ] && [ $((${#preparing[@]} + ${#ordering[@]})) -gt 0 ]; then
    fail "options that prepare the data need --stage 0."
  fi
}

find_dtmn() {
  if [ -n "${DTMN:-}" ]; then
    program=$DTMN
  elif [ -x "$installed" ]; then
    program=$installed
  else
    program=$(command -v dtmn) || fail "dtmn is not installed. Run \`make\` in $root, or set DTMN."
  fi
}

dtmn() {
  "$program" "$@"
}

# Stage 0's first step, for prepare_data to call with the kind of corpus.
prepare() {
  dtmn prepare "$@" --data-dir "$data_dir" ${corpus:+--corpus "$corpus"} "${preparing[@]}" "${force[@]}"
}

begins() {
  [ "$stage" -le "$1" ] && [ "$1" -le "$stop_stage" ] && echo "== Stage $1: $2" >&2
}

run() {
  dtmn "$@" --exp-dir "$exp_dir" "${force[@]}"
}

run_recipe() {
  parse_options "$@"
  find_dtmn
  if [ -f "$here/conf/mfcc.conf" ]; then remembered+=(--mfcc-config "$here/conf/mfcc.conf"); fi
  data_dir=$(dtmn configure --exp-dir "$exp_dir" ${corpus:+--corpus "$corpus"} "${remembered[@]}" \
    --default-data-dir "$root/data/$recipe" --default-preset "$default_preset")

  if begins 0 "data"; then
    prepare_data
    dtmn split-data --data-dir "$data_dir" "${force[@]}"
    dtmn make-sequences --data-dir "$data_dir" "${ordering[@]}" "${force[@]}"
  fi
  if begins 1 "features"; then run extract-feats "${parallel[@]}" "${device[@]}"; fi
  if begins 2 "the classifier (SSR)"; then run train-ssr "${device[@]}"; fi
  if begins 3 "pairwise constraints"; then run build-constraints; fi
  if begins 4 "clustering (SDTEC)"; then run train-sdtec "${device[@]}"; fi
  if begins 5 "the hidden Markov model"; then run train-hmm; fi
  if begins 6 "the time-delay network"; then run train-tdnn "${device[@]}"; fi
  if begins 7 "prediction"; then run predict "${device[@]}"; fi
  if begins 8 "transitions"; then run transitions; fi
  if begins 9 "scores"; then run score; fi
  if begins 10 "the papers' baselines"; then run compare "${parallel[@]}" "${device[@]}"; fi
  if begins 11 "the papers' ablations"; then run ablate "${parallel[@]}" "${device[@]}"; fi
  if [ "$stop_stage" -ge 9 ]; then run report "${device[@]}"; fi
}
