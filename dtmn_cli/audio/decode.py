"""Decoding, block by block: libsndfile for what it reads exactly, FFmpeg for the rest."""

import os
import re
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np
import soundfile

from dtmn_cli.errors import DtmnError

Seconds = float

RATES = (4_000, 384_000)
MAX_CHANNELS = 32
MAX_HOURS = 48
MAX_AMPLITUDE = 1e6
OVERSHOOT: Seconds = 0.5  # Kaldi truncates a segment that ends this little past its recording
BLOCK: Seconds = 30
# libsndfile misjudges the length of these, or cannot seek in them to the sample.
_LEFT_TO_FFMPEG = ("MP3", "OGG")
# Naming the demuxers keeps playlists, which open further files and addresses, out.
_DEMUXERS = "aac,aiff,amr,asf,au,caf,flac,matroska,mov,mp3,nistsphere,ogg,w64,wav"
_STREAMED_SIZE = 0x7FFF0000  # programs that write to a pipe declare a size of at least this
_CONVERT = "Convert it with `ffmpeg -i FILE out.wav` (SPHERE: `sph2pipe -f wav`), or leave it out."


class Audio:
    """An open recording. Samples are float32 in [-1, 1], shaped (channels, samples)."""

    rate: int
    channels: int
    length: int | None  # in samples, where the header can be trusted

    def __init__(self, name: str, stream: BinaryIO, stack: ExitStack, piped: bool) -> None:
        self.name, self._stream = name, stream
        self._file: soundfile.SoundFile | None = None
        head = stream.read(1024)
        if not head:
            raise DtmnError(f"{name} is empty. Restore it, or leave it out.")
        try:
            os.lseek(stream.fileno(), 0, os.SEEK_SET)
            file = stack.enter_context(soundfile.SoundFile(os.dup(stream.fileno())))
            if not piped:
                self._check_whole(file, head)
            if file.format not in _LEFT_TO_FFMPEG and 0 < file.frames < 1 << 62:
                self._file = file
        except soundfile.LibsndfileError:
            pass  # FFmpeg gets its turn, and reports the fault if it fails too
        if self._file:
            self.rate, self.channels = self._file.samplerate, self._file.channels
            self.length = self._file.frames
        else:
            first = next(self._ffmpeg_frames(), None)
            if first is None:
                raise DtmnError(f"{name} holds no samples. Restore it, or leave it out.")
            self.channels, self.length = len(first), None
        if not RATES[0] <= self.rate <= RATES[1] or self.channels > MAX_CHANNELS:
            raise DtmnError(
                f"{name} has {self.channels} channels at {self.rate} Hz; the limits are "
                f"{MAX_CHANNELS} channels and {RATES[0]} to {RATES[1]} Hz. {_CONVERT}"
            )
        self._check_length(self.length or 0)

    def _check_length(self, samples: int) -> None:
        if samples > MAX_HOURS * 3600 * self.rate:
            raise DtmnError(f"{self.name} is over the limit of {MAX_HOURS} hours. Cut it in parts.")

    def _check_whole(self, file: soundfile.SoundFile, head: bytes) -> None:
        """libsndfile quietly shortens a file that ends before its header says it does."""
        if file.format == "NIST":
            count = re.search(rb"sample_count -i (\d+)", head)
            declared, present = int(count[1]) if count else 0, file.frames
        else:
            sizes = re.search(r"(?:data|SSND) : (\d+) \(should be (\d+)\)", file.extra_info)
            declared, present = map(int, sizes.groups()) if sizes else (0, 0)
        if present < 0.99 * declared and declared < _STREAMED_SIZE:
            raise DtmnError(
                f"{self.name} is truncated: it holds {present / declared:.0%} of what its header "
                "declares. Copy it again, or keep what is left with `ffmpeg -i FILE out.wav`."
            )

    def _ffmpeg_frames(self) -> Iterator[np.ndarray]:
        import av

        options = {"format_whitelist": _DEMUXERS, "protocol_whitelist": "none"}
        self._stream.seek(0)
        try:
            with av.open(self._stream, "r", options=options, metadata_errors="ignore") as container:
                if not container.streams.audio:
                    raise DtmnError(f"{self.name} has no audio track. Leave it out.")
                to_float = av.AudioResampler("fltp", frame_size=1 << 15)
                for frame in container.decode(audio=0):
                    self.rate = frame.sample_rate
                    yield from (part.to_ndarray() for part in to_float.resample(frame))
                yield from (part.to_ndarray() for part in to_float.resample(None))
        except (av.FFmpegError, ValueError, OSError):
            raise DtmnError(f"{self.name} is damaged, or is not audio. {_CONVERT}") from None

    def _read(self, file: soundfile.SoundFile, count: int) -> np.ndarray:
        try:
            if file.subtype == "PCM_16":  # NumPy converts several times faster than libsndfile
                samples = np.multiply(file.read(count, "int16", True), 2**-15, dtype=np.float32)
            else:
                samples = self._finite(file.read(count, "float32", True))
        except soundfile.LibsndfileError as error:
            raise DtmnError(f"{self.name} is damaged ({error.error_string}) {_CONVERT}") from None
        if len(samples) < count:
            raise DtmnError(f"{self.name} is truncated. Copy it again, or leave it out.")
        return np.asarray(samples.T)

    def _finite(self, samples: np.ndarray) -> np.ndarray:
        if not np.abs(samples).max(initial=0) < MAX_AMPLITUDE:
            raise DtmnError(
                f"{self.name} holds NaN or boundless samples. Export it again, or leave it out."
            )
        return samples

    def blocks(self) -> Iterator[np.ndarray]:
        """The whole recording, in order. Call it once."""
        if self._file:
            size = int(BLOCK * self.rate / self.channels)
            for start in range(0, self._file.frames, size):
                yield self._read(self._file, min(size, self._file.frames - start))
            return
        seen = 0
        for frame in self._ffmpeg_frames():
            seen += frame.shape[1]
            self._check_length(seen)
            yield self._finite(frame)

    def duration(self) -> Seconds:
        return (self.length or sum(block.shape[1] for block in self.blocks())) / self.rate

    def spans(self, spans: Sequence[tuple[Seconds, Seconds | None]]) -> Iterator[np.ndarray]:
        """The samples of each span, which must be sorted by start. An end of None is the end."""
        blocks = self.blocks()
        held: list[np.ndarray] = []
        held_from = held_to = 0
        for start, end in spans:
            first = round(start * self.rate)
            last = 1 << 62 if end is None else round(end * self.rate)
            if self._file and self._file.seekable():
                available = self._file.frames
                try:
                    self._file.seek(min(first, available))
                except soundfile.LibsndfileError:
                    raise DtmnError(f"{self.name} is damaged or truncated. {_CONVERT}") from None
                samples = self._read(self._file, max(min(last, available) - first, 0))
            else:
                while held_to < last and (block := next(blocks, None)) is not None:
                    held.append(block)
                    held_to += block.shape[1]
                    while len(held) > 1 and held_from + held[0].shape[1] <= first:
                        held_from += held.pop(0).shape[1]
                available = held_to
                samples = np.concatenate(held, axis=1)[:, first - held_from : last - held_from]
            if not samples.size or (end or 0) > available / self.rate + OVERSHOOT:
                raise DtmnError(
                    f"{self.name} lasts {available / self.rate:.2f} s, but a segment runs from "
                    f"{start:g} to {end} s. Correct the segment, or restore the recording."
                )
            yield samples


@contextmanager
def open_audio(source: str | Path, allow_pipes: bool = False) -> Iterator[Audio]:
    """Open a file or, given as text that ends in a pipe sign, the output of a Kaldi command."""
    piped = isinstance(source, str) and source.endswith("|")
    with ExitStack() as stack:
        stream: BinaryIO
        if piped and not allow_pipes:
            raise DtmnError(f"'{source}' is a command. If you trust it, pass --allow-pipes.")
        if piped:
            stream = stack.enter_context(tempfile.TemporaryFile(buffering=0))
            command = ["bash", "-o", "pipefail", "-c", str(source)[:-1]]
            ran = subprocess.run(
                command, stdin=subprocess.DEVNULL, stdout=stream, stderr=subprocess.PIPE
            )
            if ran.returncode:
                cause = (
                    ran.stderr.decode(errors="replace").strip()[-300:]
                    or f"exit status {ran.returncode}"
                )
                raise DtmnError(f"'{source}' failed ({cause}). Correct it in wav.scp.")
            stream.seek(0)
        elif os.path.isfile(source):
            stream = stack.enter_context(open(source, "rb", buffering=0))
        else:
            raise DtmnError(f"{source}: no such file. Correct the path, or leave it out.")
        yield Audio(str(source), stream, stack, piped)
