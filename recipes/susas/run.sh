#!/usr/bin/env bash
# SDTEC and DTMN on SUSAS (LDC99S78), the corpus of both papers.
# The stages are listed at the end of ../common.sh; --help shows the options.
set -eo pipefail

recipe=susas
default_preset=small # the papers' method at a size for two cores; `paper` has their sizes
here=$(cd "$(dirname "$0")" && pwd -P)
root=$here/../..
# shellcheck source=recipes/common.sh
. "$here/../common.sh"

prepare_data() {
  # conf/labels.map says which folders make which class; --label-map replaces it.
  prepare susas --default-label-map "$here/conf/labels.map"
}

run_recipe "$@"
