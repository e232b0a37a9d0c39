"""A finite Markov chain of states (DTMN paper, Eq. 4 to 6), with its uncertainty and its tests."""

import warnings
from typing import Any

import numpy as np
from scipy.special import xlogy

from dtmn_cli.analysis.errors import ErrorModel
from dtmn_cli.analysis.metrics import MIN_SPEAKERS, speaker_draws
from dtmn_cli.analysis.turns import Turns

RESAMPLES = 400
PERMUTATIONS = 999
ORDER_PERMUTATIONS = 199
ORDER_SAMPLE = 50_000
FEW_TRANSITIONS = 10
MAX_UNITS = (
    500  # beyond it, speakers are pooled at random, which keeps resampling valid and bounded
)


def row_normalised(counts: np.ndarray) -> np.ndarray:
    """Eq. 5. A state that is never left has a row of NaN."""
    totals = counts.sum(axis=-1, keepdims=True)
    return np.asarray(counts / np.where(totals > 1e-9, totals, np.nan))


def stationary(counts: np.ndarray) -> np.ndarray:
    """The long-run share of each state. If they do not all connect, it starts from those seen."""
    matrix = row_normalised(counts)
    lazy = (np.where(np.isnan(matrix), np.eye(len(matrix)), matrix) + np.eye(len(matrix))) / 2
    limit = np.linalg.matrix_power(lazy, 1 << 20)
    return row_normalised(counts.sum(axis=1) @ limit)


def _pair_sums(turns: Turns, values: np.ndarray, units: np.ndarray) -> np.ndarray:
    """(units, classes, classes): summed products of each turn's values with the next's."""
    later = np.flatnonzero(turns.follows)
    later = later[np.argsort(units[later], kind="stable")]
    parts = np.split(later, np.flatnonzero(np.diff(units[later])) + 1)
    return np.stack([values[part - 1].T @ values[part] for part in parts])


def _listed(values: np.ndarray) -> Any:
    """For JSON, with NaN as null."""
    return np.where(np.isfinite(values), np.round(values, 6), None).tolist()  # type: ignore[call-overload]


def _seconds_a_step(turns: Turns) -> np.ndarray:
    """For each state: a turn's length, plus the pause before the speaker's next."""
    starts, ends = turns.times.T
    until = np.where(np.roll(turns.follows, -1) & ~np.isnan(ends), np.roll(starts, -1), ends)
    member = np.eye(len(turns.classes))[turns.states] * (turns.states >= 0)[:, None]
    return np.asarray(
        (until - starts) @ member / np.where(member.any(axis=0), member.sum(axis=0), np.nan)
    )


def _bounds(draws: list[np.ndarray], estimate: np.ndarray, speakers: int) -> Any:
    """Percentiles, widened as Student's t widens the normal, since speakers are few."""
    from scipy.special import ndtri, stdtrit

    widen = stdtrit(speakers - 1, 0.975) / ndtri(0.975) * np.sqrt(speakers / (speakers - 1))
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # rows never seen
        bounds = np.nanpercentile(draws, [2.5, 97.5], axis=0)
    bounds = np.stack([np.minimum(bounds[0], estimate), np.maximum(bounds[1], estimate)])
    return _listed(np.moveaxis((estimate + widen * (bounds - estimate)).clip(0, 1), 0, -1))


def describe_chain(turns: Turns, errors: ErrorModel | None, allowed: np.ndarray) -> dict[str, Any]:
    """Plain counts and, given `errors`, the estimate that allows for them."""
    units, size = turns.speakers % MAX_UNITS, len(turns.classes)
    plain = _pair_sums(turns, np.eye(size)[turns.states], units)
    soft = (
        plain
        if errors is None or turns.probabilities is None
        else _pair_sums(turns, turns.probabilities, units)
    )

    def estimate(draw: np.ndarray, error_draw: np.ndarray | None = None) -> np.ndarray:
        total = np.tensordot(draw, soft, 1)
        return errors.correct(total, allowed, error_draw) if errors else total

    counts, seen = estimate(np.ones(len(soft))), plain.sum(axis=0)
    matrix, shares = np.where(allowed, row_normalised(counts), np.nan), stationary(counts)
    with np.errstate(divide="ignore"):
        dwell = 1 / (1 - matrix.diagonal())
    speakers = len(set(turns.speakers[turns.follows]))
    chain = {
        "speakers": speakers,
        "transitions": int(seen.sum()),
        "counts": seen.astype(int).tolist(),
        "counted_matrix": _listed(row_normalised(seen)),
        "matrix": _listed(matrix),
        "too_little_data": (
            np.minimum(seen.sum(axis=1), counts.sum(axis=1)) < FEW_TRANSITIONS
        ).tolist(),
        "stationary": _listed(shares),
        "dwell_steps": _listed(dwell),
        "dwell_seconds": _listed(dwell * _seconds_a_step(turns)),
        "matrix_interval": None,
        "stationary_interval": None,
    }
    if speakers >= MIN_SPEAKERS and len(soft) > 1:
        others = speaker_draws(len(errors.products) if errors else 1, RESAMPLES, seed=1)
        draws = [
            estimate(*pair)
            for pair in zip(speaker_draws(len(soft), RESAMPLES), others, strict=True)
        ]
        chain["matrix_interval"] = _bounds([row_normalised(d) for d in draws], matrix, speakers)
        chain["stationary_interval"] = _bounds([stationary(d) for d in draws], shares, speakers)
    return chain


def _dependence(table: np.ndarray) -> float:
    """The G statistic of the first and last axes, given the middle one."""

    def term(axes: tuple[int, ...]) -> float:
        sums = table.sum(axis=axes)
        return float(xlogy(sums, sums).sum())

    return 2 * (term(()) + term((0, 2)) - term((0,)) - term((2,)))


def _p_value(observed: float, null: list[float]) -> float:
    return round((1 + sum(value >= observed - 1e-9 for value in null)) / (1 + len(null)), 4)


def order_test(turns: Turns, lag: int) -> dict[str, float] | None:
    """Does the state `lag` steps back (1 or 2) tell more than the states since?

    It is shuffled within each speaker, so that differences between speakers do not pass for memory.
    """
    rng, size = np.random.default_rng(0), len(turns.classes)
    now = rng.permutation(np.flatnonzero(turns.follows & np.roll(turns.follows, lag - 1)))[
        :ORDER_SAMPLE
    ]
    if len(now) < FEW_TRANSITIONS:
        return None
    between = turns.states[now - 1] * (lag - 1)
    order = np.argsort(strata := turns.speakers[now] * size + between, kind="stable")
    earlier, rest = turns.states[now - lag][order], (between * size + turns.states[now])[order]

    def statistic(first: np.ndarray) -> float:
        return _dependence(
            np.bincount(first * size**2 + rest, minlength=size**3).reshape((size,) * 3)
        )

    null = [
        statistic(earlier[np.argsort(strata[order] + rng.random(len(now)))])
        for _ in range(ORDER_PERMUTATIONS)
    ]
    return {"g": round(statistic(earlier), 3), "p": _p_value(statistic(earlier), null)}


def group_test(turns: Turns, column: str) -> dict[str, float] | None:
    """Do the groups' chains differ? Whole speakers are shuffled between groups.

    Speakers who are in several groups have those shuffled among themselves.
    """
    turns = turns.where(turns.groups[column] != "")
    names, group = np.unique(turns.groups[column], return_inverse=True)
    turns.follows &= group == np.roll(group, 1)
    unit = turns.speakers * len(names) + group
    speaker, group = np.divmod(np.unique(unit[turns.follows]), max(len(names), 1))
    if len(set(group)) < 2 or len(speaker) < MIN_SPEAKERS:
        return None
    counts = _pair_sums(turns, np.eye(len(turns.classes))[turns.states], unit)
    strata = np.where(np.bincount(speaker)[speaker] > 1, speaker + 1, 0)
    order, rng = np.argsort(strata, kind="stable"), np.random.default_rng(0)
    counts, group, strata = counts[order], group[order], strata[order]

    def statistic(assigned: np.ndarray) -> float:
        return _dependence(np.tensordot(np.eye(len(names))[assigned].T, counts, 1))

    null = [
        statistic(group[np.argsort(strata + rng.random(len(group)))]) for _ in range(PERMUTATIONS)
    ]
    return {"g": round(statistic(group), 3), "p": _p_value(statistic(group), null)}
