"""Fifty kill -9s of the demo recipe at random moments. Each run must end as an unbroken one."""

import os
import random
import shutil
import signal
import subprocess

from tests.benchmarks.harness import DTMN, WORK, measure, run_parts, verdict
from tests.support import ROOT

KILLS = 50


def recipe(name):
    folder = WORK / "crashes"
    return [
        ROOT / "recipes/susas/run.sh",
        *("--corpus", folder / "corpus", "--preset", ROOT / "recipes/susas/conf/demo.toml"),
        *("--data-dir", folder / name / "data", "--exp-dir", folder / name / "exp"),
    ]


def predictions(name):
    return {
        path.parts[-3:]: path.read_bytes()
        for path in WORK.glob(f"crashes/{name}/exp/*/*/predictions.tsv")
    }


def kills():
    """Each kill hits the rerun after the last one. When a run ends, another begins."""
    shutil.rmtree(WORK / "crashes", ignore_errors=True)
    measure([DTMN, "synthesise", WORK / "crashes" / "corpus"])
    measure(recipe("unbroken"))
    rng, killed, stages, runs = random.Random(0), 0, set(), 0
    while killed < KILLS:
        runs += 1
        while True:
            with open(log := WORK / "crashes" / "log", "w") as out:
                process = subprocess.Popen(
                    recipe(str(runs)), stdout=out, stderr=out, start_new_session=True
                )
            try:
                process.wait(0.2 * 80 ** rng.random() if killed < KILLS else None)  # 0.2 to 16 s
                break
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
                killed += 1
                stages.update(
                    [
                        line.split()[2]
                        for line in log.read_text().splitlines()
                        if line.startswith("== ")
                    ][-1:]
                )
        same = process.returncode == 0 and predictions(runs) == predictions("unbroken") != {}
        yield verdict(
            f"Run {runs} ended after {killed} kills in all, with the unbroken run's predictions",
            same,
        )
    yield verdict(f"Stages hit: {' '.join(sorted(stages))}")


if __name__ == "__main__":
    run_parts([kills])
