"""Finding the files of a corpus."""

import os
from pathlib import Path

AUDIO_EXTENSIONS = frozenset(
    ".wav .wave .flac .sph .nist .mp3 .ogg .oga .opus .m4a .mp4 .aac .webm .mka .aif .aiff "
    ".aifc .au .caf .w64 .rf64 .wma .amr".split()
)
_CORPUS_EXTENSIONS = AUDIO_EXTENSIONS | {".textgrid", ".txt"}


def list_files(folder: Path, extensions: frozenset[str] = _CORPUS_EXTENSIONS) -> list[Path]:
    """Every such file below `folder`, through links, without hidden files."""
    found, seen = [], set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        found += [
            os.path.join(parent, name)
            for name in names
            if not name.startswith(".") and os.path.splitext(name)[1].lower() in extensions
        ]
    return [Path(path) for path in sorted(found)]


def find_audio(folder: Path) -> list[Path]:
    return list_files(folder, AUDIO_EXTENSIONS)
