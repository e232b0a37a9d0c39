#!/usr/bin/env bash
# Runs every parallel command as a job array on a private one-node Slurm on loopback, and checks
# that the results equal the local ones. Needs Debian's slurmctld, slurmd and slurm-client.
set -euo pipefail

root=$(cd "$(dirname "$0")/../.." && pwd -P)
work=$(mktemp -d)
daemons=()
trap 'kill "${daemons[@]}"; wait; rm -rf "$work"' EXIT
cd "$work"
mkdir state spool
export SLURM_CONF=$work/slurm.conf PATH=$root/.venv/bin:/usr/sbin:$PATH
cat >"$SLURM_CONF" <<CONF
ClusterName=dtmn
SlurmctldHost=$(hostname -s)(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmctldPort=16817
SlurmdPort=16818
SlurmUser=$(id -un)
SlurmdUser=$(id -un)
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
StateSaveLocation=$work/state
SlurmdSpoolDir=$work/spool
SlurmctldPidFile=$work/slurmctld.pid
SlurmdPidFile=$work/slurmd.pid
NodeName=$(hostname -s) NodeAddr=127.0.0.1 CPUs=$(nproc)
PartitionName=local Nodes=ALL Default=YES State=UP
CONF
slurmctld -D >slurmctld.log 2>&1 &
daemons+=($!)
slurmd -D >slurmd.log 2>&1 &
daemons+=($!)
for _ in $(seq 30); do
  if grep -q idle <<<"$(sinfo --noheader 2>/dev/null)"; then break; fi
  sleep 1
done

dtmn synthesise corpus --words 4
dtmn prepare susas --corpus corpus --data-dir data
dtmn split-data --data-dir data
dtmn make-sequences --data-dir data

everything() {
  local exp=$1
  shift
  dtmn extract-feats --exp-dir "$exp" --data-dir data --preset "$root/tests/tiny.toml" "$@"
  for stage in train-ssr build-constraints train-sdtec train-hmm train-tdnn; do
    dtmn "$stage" --exp-dir "$exp"
  done
  dtmn predict --exp-dir "$exp" --data data/dev --name other "$@"
  dtmn cross-validate --exp-dir "$exp" --folds 2 --clips-only "$@"
  dtmn ablate --exp-dir "$exp" --sweep hmm.states=5,10 "$@"
  dtmn export --exp-dir "$exp" --out "$exp/model"
  dtmn analyze corpus/speech/simulated/nyc1 --model "$exp/model" --out "$exp/analysed" "$@"
}
export OMP_NUM_THREADS=1 # as in a job of one core
everything local --nj 1 >local.log 2>&1
everything cluster --nj 2 --slurm partition=local,time=10 2>&1 | tee cluster.log | grep Submitted
test "$(grep -c Submitted cluster.log)" = 5
for result in 01_feats/train/feats.1.ark 07_predict/other/predictions.tsv folds/pooled/alone.tsv \
  11_ablate/ablations.json analysed/predictions.tsv; do
  cmp "local/$result" "cluster/$result"
done
echo "ok   Slurm's results equal the local ones"

# Only a shard that failed is submitted again.
cp -R data flaky
sed -i "1s| .*| test -e mended \&\& cat $work/corpus/speech/simulated/nyc1/soft/break1.sph \||" flaky/dev/wav.scp
again=(extract-feats --exp-dir retried --data-dir flaky --nj 3 --slurm partition=local --allow-pipes)
if dtmn "${again[@]}"; then exit 1; fi
touch mended
dtmn "${again[@]}" 2>&1 | grep "Submitted 1 Slurm"
echo "ok   only the failed shard was redone"

# A job that dies without a word, as one does for want of memory, is reported.
cp -R data fatal
sed -i "1s| .*| kill -9 \$PPID \||" fatal/dev/wav.scp
if timeout 200 dtmn extract-feats --exp-dir killed --data-dir fatal --slurm partition=local \
  --allow-pipes 2>killed.log; then exit 1; fi
grep "Slurm job .* failed" killed.log
echo "ok   a killed job was reported"
