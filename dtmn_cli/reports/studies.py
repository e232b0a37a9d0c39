"""Comparisons and ablations as rows of text."""

import statistics
from collections.abc import Mapping
from typing import Any

from dtmn_cli.reports.summaries import SYNTHETIC_NOTE, Sheet, constructed_note, figure

COMPARISON, ABLATIONS = "comparison.json", "ablations.json"


def mean_and_spread(values: list[float], digits: int = 1) -> str:
    spread = f" ± {statistics.stdev(values):.{digits}f}" if len(values) > 1 else ""
    return f"{statistics.fmean(values):.{digits}f}{spread}"


def _rows(table: Mapping[str, Any], ours: str, extra: str, digits: int) -> list[list[str]]:
    return [
        [
            name,
            mean_and_spread(row["runs"]),
            f"{row[extra]:.{digits}f}",
            "" if name == ours else figure(row, "difference"),
        ]
        for name, row in table.items()
    ]


def comparison_sheets(results: Mapping[str, Any]) -> list[Sheet]:
    bounds = (
        "Brackets are paired 95% intervals that resample speakers."
        if results["speakers"] >= 5
        else "Under five speakers, so no intervals."
    )
    notes = (
        f"Mean ± deviation over {results['runs']} seed(s) on {results['speakers']} test "
        "speakers, after "
        f"{results['trials']} trial(s) a system on dev. {bounds}",
        *[SYNTHETIC_NOTE] * results["synthetic"],
    )
    by_class = [
        [name, *("-" if e is None else f"{e:.1f}" for e in row["class_errors"])]
        for name, row in results["clustering"].items()
    ]
    sheets = [
        Sheet(
            "Clustering",
            ["system", "CER %", "NMI", "points behind SDTEC"],
            _rows(results["clustering"], "SDTEC", "nmi", 3),
            notes,
        ),
        Sheet(
            "Error of each cluster",
            ["system", *results["classes"]],
            by_class,
            ("In percent, after matching clusters to classes.",),
        ),
    ]
    for order, table in results["sequences"].items():
        header, own = (
            ["system", "PER %", "UAR %", "points behind DTMN"],
            [constructed_note(order)] * (order != "real"),
        )
        sheets.append(
            Sheet(f"Sequences, {order}", header, _rows(table, "DTMN", "uar", 1), (*notes, *own))
        )
    return sheets


def ablation_sheets(results: Mapping[str, Any]) -> list[Sheet]:
    sheets = []
    for title, points in results["sweeps"].items():
        names, timed = list(points[0]["figures"]), title == "training samples"
        rows = [
            [str(point["value"]), *(mean_and_spread(point["figures"][n], 1 + timed) for n in names)]
            for point in points
        ]
        notes = [
            "Ten passes over the samples, in one run."
            if timed
            else f"Test errors in percent, over {results['runs']} seed(s). "
            "Choose settings on dev, not from this table."
        ]
        notes += (
            [constructed_note(results["constructed"])]
            if results["constructed"] and "DTMN PER" in names
            else []
        )
        sheets.append(
            Sheet(
                f"Sweep of {title}",
                [title, *names],
                rows,
                (*notes, *[SYNTHETIC_NOTE] * results["synthetic"]),
            )
        )
    return sheets
