"""Time and peak memory of every subcommand, at the usual size and at ten times it, and beyond."""

import shutil

import numpy as np
import soundfile

from tests.benchmarks.harness import (
    DTMN,
    RATE,
    WORK,
    clip_files,
    dense_speech,
    measure,
    run_parts,
    speech,
    verdict,
)
from tests.support import STAGE_COMMANDS, TINY

SPEAKER_UTTERANCES = 50


def table_of(count):
    """Real speech in one-second turns with arbitrary labels: only the sizes matter here."""
    folder = WORK / "audio" / "talks"
    folder.mkdir(parents=True, exist_ok=True)
    rng, lines = np.random.default_rng(0), ["path,speaker,label,start,end"]
    for talk in range(count // SPEAKER_UTTERANCES):
        if not (path := folder / f"{talk}.wav").exists():
            samples = np.concatenate(
                [speech()[at] for at in rng.integers(1440, size=SPEAKER_UTTERANCES)]
            )
            soundfile.write(path, samples[: RATE * SPEAKER_UTTERANCES] + np.int16(talk % 97), RATE)
        labels = np.repeat(np.random.default_rng(talk).choice(list("abcde"), SPEAKER_UTTERANCES), 3)
        lines += [f"{path},s{talk},{labels[n]},{n},{n + 1}" for n in range(SPEAKER_UTTERANCES)]
    (table := WORK / f"{count}.csv").write_text("\n".join(lines))
    return table


def costs_at(count, studies):
    shutil.rmtree(folder := WORK / f"scale_{count}", ignore_errors=True)
    data, exp = ("--data-dir", folder / "data"), ("--exp-dir", folder / "exp")
    preset = ("--preset", TINY if studies else "small", "--set", "score.allow_overlap=true")
    commands = [
        ("prepare", "table", "--table", table_of(count), *data),
        ("split-data", *data),
        ("validate-data", folder / "data"),
        ("make-sequences", *data),
        ("configure", *exp, *data, *preset),
        *((name, *exp) for name in (*STAGE_COMMANDS, "status")),
    ]
    if studies:
        commands += [
            ("export", *exp, "--out", folder / "model"),
            ("report", *exp),
            ("compare", *exp, "--trials", 1),
        ]
        commands += [
            ("ablate", *exp, "--sweep", "hmm.states=5,10"),
            ("cross-validate", *exp, "--folds", 2, "--clips-only"),
        ]
    return {command[0]: measure([DTMN, *command]) for command in commands}


def growth(name, usual, larger, most_memory=None):
    text = (
        f"{name}: {usual.seconds:.1f} s and {usual.megabytes:.0f} MB, then {larger.seconds:.1f} s "
        f"and {larger.megabytes:.0f} MB"
    )
    return verdict(
        text,
        larger.seconds <= 11 * usual.seconds
        and larger.megabytes <= (most_memory or 10) * usual.megabytes,
    )


def subcommands():
    """With the tests' tiny networks, as a fixed number of training steps hides all growth."""
    usual, larger = costs_at(1000, True), costs_at(10_000, True)
    for name in usual:
        yield growth(f"{name}, 1,000 then 10,000 utterances", usual[name], larger[name])


def large_corpus():
    for name, cost in costs_at(100_000, False).items():
        yield verdict(
            f"{name}, 100,000 utterances, small: {cost.seconds:.1f} s and {cost.megabytes:.0f} MB",
            cost.megabytes < 4000,
        )


def long_recordings():
    costs = [
        measure([DTMN, "analyze", dense_speech(hours), "--out", WORK / f"hours_{hours}", "--force"])
        for hours in (1, 10)
    ]
    yield growth("analyze, 1 then 10 hours", *costs, most_memory=1.2)


def many_recordings():
    paths = clip_files(5000)
    for command, sizes in [("analyze", (500, 5000)), ("segment", (50, 500))]:
        costs = [
            measure([DTMN, command, *paths[:n], "--out", WORK / f"{command}_{n}", "--force"])
            for n in sizes
        ]
        yield growth(f"{command}, {sizes[0]} then {sizes[1]} files", *costs)


if __name__ == "__main__":
    run_parts([subcommands, large_corpus, long_recordings, many_recordings])
