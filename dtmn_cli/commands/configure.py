"""`dtmn configure`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from dtmn_cli.commands.options import ExpDir, with_request
from dtmn_cli.experiment.experiment import MEMORY, Request, opened
from dtmn_cli.stages.prepare import other_corpus, remembered_source


@with_request
def command(
    exp_dir: ExpDir,
    request: Request,
    default_data_dir: Annotated[
        Path | None, Option(help="For a new experiment without --data-dir.")
    ] = None,
    default_preset: Annotated[
        str | None, Option(help="For a new experiment without --preset.")
    ] = None,
    mfcc_config: Annotated[
        Path | None, Option(help="A Kaldi mfcc.conf, which is remembered.")
    ] = None,
    corpus: Annotated[
        Path | None, Option(help="Refuse a data directory that was made from any other.")
    ] = None,
) -> None:
    """Start an experiment or change its settings, running nothing. Prints its data directory.

    Example: dtmn configure --exp-dir exp/emodb --data-dir data/emodb --set hmm.states=40
    """
    if not (exp_dir / MEMORY).exists():
        request.data_dir = request.data_dir or default_data_dir
        request.preset = request.preset or default_preset
    request.mfcc_config = mfcc_config
    with opened(exp_dir, request) as experiment:
        known = remembered_source(experiment.data_dir)
        if (
            corpus
            and known
            and known.corpus != str(corpus.resolve())
            and Path(known.corpus or "").exists()
        ):
            raise other_corpus(experiment.data_dir, known)
        print(experiment.data_dir)
