#!/usr/bin/env bash
# SDTEC and DTMN on RAVDESS: 1,440 acted English clips, eight emotions, 24 speakers.
# The stages are listed at the end of ../common.sh; --help shows the options.
set -eo pipefail

recipe=ravdess
default_preset=pretrained # far more accurate on new speakers than MFCCs
here=$(cd "$(dirname "$0")" && pwd -P)
root=$here/../..
# shellcheck source=recipes/common.sh
. "$here/../common.sh"

prepare_data() {
  prepare ravdess
}

run_recipe "$@"
