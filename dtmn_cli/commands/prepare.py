"""`dtmn prepare`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from dtmn_cli.commands.options import DataDir, Force
from dtmn_cli.stages.prepare import EMODB_URL, Source, prepare, remembered_source


def command(
    kind: Annotated[
        Literal["susas", "emodb", "ravdess", "table", "folders", "annotations"],
        Argument(
            help="A known corpus; a table; one folder a class; "
            "or TextGrid or Audacity files beside the audio."
        ),
    ],
    data_dir: DataDir,
    corpus: Annotated[
        Path | None, Option("--corpus", "--table", help="The corpus's folder, or the table.")
    ] = None,
    conversations: Annotated[
        Path | None, Option(help="A table of annotated conversations to add.")
    ] = None,
    label_map: Annotated[Path | None, Option(help="susas: which folders make which class.")] = None,
    speaker_pattern: Annotated[
        str | None,
        Option(
            help="folders, annotations: a regular expression whose group finds the speaker in a "
            "path."
        ),
    ] = None,
    tier: Annotated[str | None, Option(help="annotations: read only this TextGrid tier.")] = None,
    only: Annotated[
        str | None, Option(metavar="COLUMN=VALUE", help="Keep only these rows, such as one role.")
    ] = None,
    per_recording_speakers: Annotated[
        bool | None,
        Option("--per-recording-speakers", help="The same name in two files is two people."),
    ] = None,
    default_label_map: Annotated[Path | None, Option(hidden=True)] = None,  # a recipe's own copy
    url: Annotated[str, Option(help="emodb: where to download it, without --corpus.")] = EMODB_URL,
    force: Force = False,
) -> None:
    """Stage 0: turn a corpus into the Kaldi data directory DATA_DIR/all.

    Example: dtmn prepare table --table labels.csv --data-dir data/mine
    """
    if default_label_map and not remembered_source(data_dir):
        label_map = label_map or default_label_map
    paths = (str(path.resolve()) if path else None for path in (corpus, label_map, conversations))
    source = Source(
        kind,
        next(paths),
        next(paths),
        next(paths),
        speaker_pattern,
        tier,
        only,
        per_recording_speakers or None,
    )
    prepare(data_dir, source, url, force)
