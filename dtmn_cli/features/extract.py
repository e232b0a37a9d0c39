"""From a data directory to archives, in shards that do not depend on the number of jobs."""

import hashlib
import zlib
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dtmn_cli.audio.augment import augment
from dtmn_cli.audio.channels import one_channel
from dtmn_cli.audio.decode import open_audio
from dtmn_cli.audio.resample import resample
from dtmn_cli.corpus.datadir import DataDir, Recording, Utterance, write_kaldi_table
from dtmn_cli.errors import DtmnError, raise_faults
from dtmn_cli.experiment.experiment import Runtime
from dtmn_cli.experiment.jobs import Task
from dtmn_cli.features.archive import read_matrix, write_archive
from dtmn_cli.features.frontend import FrontEnd
from dtmn_cli.features.store import COPY_MARK, FeatureStore, write_index
from dtmn_cli.files import read_json, write_json

SHARD_SECONDS = {"mfcc": 900, "encoder": 120}
BATCH_SECONDS = 60
ASSUMED_SECONDS = 5.0  # for sharding utterances of unknown length
MAX_UTTERANCE_SECONDS = 2 * 3600
DIGEST_VALUES = 1024

Cuts = tuple[Recording, list[Utterance]]


class Target(NamedTuple):
    data: DataDir
    folder: Path  # where the archives are written
    home: Path  # where that folder will stand
    copies: int = 0


def read_clips(cuts: Cuts, rate: int, allow_pipes: bool) -> Iterator[tuple[str, np.ndarray]]:
    """Each utterance of one recording, as one channel at `rate`."""
    recording, utterances = cuts[0], sorted(cuts[1], key=lambda u: u.start)
    with open_audio(recording.source, allow_pipes) as audio:
        for u in utterances:
            if (u.end or (audio.length or 0) / audio.rate) - u.start > MAX_UTTERANCE_SECONDS:
                raise DtmnError(
                    f"{audio.name}: '{u.id}' is over the limit of 2 hours for one utterance. "
                    "Cut it into turns with `dtmn segment`."
                )
        for u, span in zip(
            utterances, audio.spans([(u.start, u.end) for u in utterances]), strict=True
        ):
            samples = one_channel(span, audio.rate, recording.channel, audio.name)
            yield u.id, resample(samples, audio.rate, rate)


def _content_digest(values: np.ndarray) -> str:
    """Shows when two sets hold the same audio. Silence is alike everywhere, so it has none."""
    return hashlib.sha1(values.tobytes()).hexdigest()[:16] if values.any() else ""


def _extract_shard(
    front_end: FrontEnd,
    shard: list[Cuts],
    archive: Path,
    index: Path,
    copies: int,
    runtime: Runtime,
) -> None:
    faults: list[str] = []
    seconds: dict[str, float] = {}
    frames: dict[str, int] = {}
    digests: dict[str, str] = {}

    def clips() -> Iterator[tuple[str, np.ndarray]]:
        for cuts in shard:
            try:
                for key, clip in read_clips(cuts, front_end.rate, runtime.allow_pipes):
                    seconds[key], digests[key] = (
                        len(clip) / front_end.rate,
                        _content_digest(clip[:: len(clip) // DIGEST_VALUES + 1]),
                    )
                    yield key, clip
                    for copy in range(1, copies + 1):
                        rng = np.random.default_rng([zlib.crc32(key.encode()), copy])
                        yield f"{key}{COPY_MARK}{copy}", augment(clip, front_end.rate, copy, rng)
            except DtmnError as error:
                faults.append(str(error))
        if faults:
            raise DtmnError("\n".join(faults))

    def matrices() -> Iterator[tuple[str, np.ndarray]]:
        source, limit = clips(), BATCH_SECONDS * front_end.rate * (front_end.kind == "encoder")
        while batch := _take(source, limit):
            features = front_end.features(list(batch.values()), runtime.device)
            frames.update(zip(batch, map(len, features), strict=True))
            yield from zip(batch, features, strict=True)

    offsets = write_archive(archive, matrices())
    write_json(
        index, {"offsets": offsets, "frames": frames, "seconds": seconds, "digests": digests}
    )


def _take(clips: Iterator[tuple[str, np.ndarray]], samples: int) -> dict[str, np.ndarray]:
    batch = {}
    for key, clip in clips:
        batch[key] = clip
        if (samples := samples - len(clip)) <= 0:
            break
    return batch


def _shards(data: DataDir, limit: float) -> list[tuple[list[Cuts], float]]:
    """Whole recordings, so that each is decoded once, with their seconds of speech."""
    by_recording = defaultdict(list)
    for utterance in data.utterances.values():
        by_recording[utterance.recording].append(utterance)
    shards: list[tuple[list[Cuts], float]] = []
    for key, utterances in by_recording.items():
        if key not in data.recordings:
            raise DtmnError(
                f"'{key}' has features but no audio, which this model needs. Add wav.scp."
            )
        cuts, total = shards.pop() if shards and shards[-1][1] < limit else ([], 0.0)
        cuts.append((data.recordings[key], utterances))
        shards.append((cuts, total + sum(u.duration or ASSUMED_SECONDS for u in utterances)))
    return shards


def _index_given(target: Target) -> None:
    if not target.data.feats:
        raise DtmnError(
            f"{target.home.name} has no feats.scp, and this model reads nothing else. Add one."
        )
    shapes, digests = {}, {}
    for key, entry in target.data.feats.items():
        matrix = read_matrix(entry)
        shapes[key], digests[key] = matrix.shape, _content_digest(matrix)
    write_kaldi_table(target.folder / "digests", digests)
    if len(widths := {shape[1]: key for key, shape in shapes.items()}) > 1:
        found = ", ".join(f"{width} in '{key}'" for width, key in widths.items())
        raise DtmnError(f"feats.scp of {target.home.name} mixes widths: {found}. Make them alike.")
    write_index(target.folder / "feats.scp", target.data.feats, target.home)
    write_kaldi_table(target.folder / "utt2num_frames", {key: s[0] for key, s in shapes.items()})


def _index_shards(target: Target, parts: list[tuple[Path, Path]]) -> None:
    entries, digests = dict[str, str](), dict[str, str]()
    frames, seconds = dict[str, int](), dict[str, float]()
    for archive, index in parts:
        content = read_json(index)
        entries |= {key: f"{archive.name}:{at}" for key, at in content["offsets"].items()}
        frames |= content["frames"]
        seconds |= content["seconds"]
        digests |= content["digests"]
    write_kaldi_table(target.folder / "digests", digests)
    scp = {key: f"{target.home}/{entry}" for key, entry in entries.items()}
    write_index(target.folder / "feats.scp", {key: scp.pop(key) for key in seconds}, target.home)
    if scp:
        write_index(target.folder / "copies.scp", scp, target.home)
    write_kaldi_table(target.folder / "utt2num_frames", {key: frames[key] for key in seconds})
    write_kaldi_table(target.folder / "utt2dur", {k: f"{s:.4f}" for k, s in seconds.items()})


def extract(
    front_end: FrontEnd, targets: list[Target], scratch: Path, runtime: Runtime
) -> list[FeatureStore]:
    """Write feats.scp, its archives, utt2num_frames and utt2dur for each target."""
    if front_end.kind == "given":
        runtime.jobs.run("Extracting", [], scratch)  # a single job of many has nothing to do
        for target in targets:
            _index_given(target)
        return [FeatureStore.open(target.folder) for target in targets]
    tasks, parts = [], defaultdict(list)
    for target in targets:
        for number, (shard, seconds) in enumerate(
            _shards(target.data, SHARD_SECONDS[front_end.kind]), 1
        ):
            archive = target.folder / f"feats.{number}.ark"
            index = scratch / f"{target.folder.name}.{number}.json"
            run = partial(_extract_shard, front_end, shard, archive, index, target.copies, runtime)
            tasks.append(
                Task(run, index.exists() and archive.exists(), seconds * (1 + target.copies))
            )
            parts[target.folder].append((archive, index))
    gpu = False
    if front_end.kind == "encoder" and not all(task.done for task in tasks):
        gpu = front_end.load_encoder(runtime.device).device.type == "cuda"
    raise_faults("Some audio cannot be used", runtime.jobs.run("Extracting", tasks, scratch, gpu))
    for target in targets:
        _index_shards(target, parts[target.folder])
    return [FeatureStore.open(target.folder) for target in targets]
