"""Probabilities for one speaker's utterances, adapted to that speaker."""

from collections.abc import Sequence

import numpy as np

from dtmn_cli.models.speaker import MEMORY_STEPS, SpeakerModel, SpeakerTracker

Enrolment = Sequence[tuple[np.ndarray, int]]  # scores of clips whose class is known


def start_tracker(model: SpeakerModel, enrolled: Enrolment, forgets: bool = True) -> SpeakerTracker:
    tracker = SpeakerTracker(model, forgets)
    for scores, label in enrolled:
        tracker.enrol(scores, label)
    return tracker


def adapted(
    model: SpeakerModel, scores: np.ndarray, offline: bool, enrolled: Enrolment = ()
) -> np.ndarray:
    """Causally, each utterance sees those before it; offline, its stretch of the recording."""
    if len(scores) == 1 and not enrolled:
        return model.alone(scores)
    if not offline:
        tracker = start_tracker(model, enrolled)
        return np.stack([tracker.step(row) for row in scores])
    stretches = np.array_split(scores, -(-len(scores) // MEMORY_STEPS))
    return np.vstack([start_tracker(model, enrolled, False).smooth(part) for part in stretches])
