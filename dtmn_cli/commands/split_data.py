"""`dtmn split-data`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from dtmn_cli.commands.options import DataDir, Force
from dtmn_cli.stages.prepare import split_data, whole_folder


def command(
    data_dir: DataDir,
    source: Annotated[
        Path | None, Option(help="The data directory to divide; by default DATA_DIR/all.")
    ] = None,
    dev_share: Annotated[
        float | None, Option(min=0, max=0.5, help="Share of the speakers for dev; at first 0.15.")
    ] = None,
    test_share: Annotated[
        float | None, Option(min=0, max=0.9, help="Share of the speakers for test; at first 0.2.")
    ] = None,
    folds: Annotated[
        str | None, Option(help="Test on one fold of these: a number, loso, or a file.")
    ] = None,
    fold: Annotated[int | None, Option(min=1, help="Which fold, from 1.")] = None,
    force: Force = False,
) -> None:
    """Stage 0: divide a corpus into train, dev and test, which share no speaker or recording.

    Example: dtmn split-data --data-dir data/mine --folds 5 --fold 2
    """
    if folds and Path(folds).is_file():
        folds = str(Path(folds).resolve())
    asked = {"dev_share": dev_share, "test_share": test_share, "folds": folds, "fold": fold}
    given = {key: value for key, value in asked.items() if value is not None}
    split_data(source or whole_folder(data_dir), data_dir, given, force)
