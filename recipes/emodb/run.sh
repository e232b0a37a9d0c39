#!/usr/bin/env bash
# SDTEC and DTMN on Berlin EmoDB: 535 acted German clips, seven emotions, ten speakers.
# The stages are listed at the end of ../common.sh; --help shows the options.
set -eo pipefail

recipe=emodb
default_preset=pretrained # 535 clips are too few to learn good features from
here=$(cd "$(dirname "$0")" && pwd -P)
root=$here/../..
# shellcheck source=recipes/common.sh
. "$here/../common.sh"

prepare_data() {
  prepare emodb # downloads the corpus unless given --corpus
}

run_recipe "$@"
