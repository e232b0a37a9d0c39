#!/usr/bin/env bash
# SDTEC and DTMN on your own corpus, described by a table of path, speaker and label.
# The stages are listed at the end of ../common.sh; --help shows the options.
set -eo pipefail

recipe=custom
default_preset=pretrained # the safest choice for a corpus of unknown size
here=$(cd "$(dirname "$0")" && pwd -P)
root=$here/../..
# shellcheck source=recipes/common.sh
. "$here/../common.sh"

prepare_data() {
  prepare table
}

run_recipe "$@"
