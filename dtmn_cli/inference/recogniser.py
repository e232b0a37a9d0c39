"""A whole model, from features to labelled sequences. `predict` and `analyze` both run on this."""

from collections import defaultdict
from collections.abc import Container, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from dtmn_cli.corpus.datadir import Seconds
from dtmn_cli.corpus.sequences import Sequence, runs
from dtmn_cli.errors import DtmnError
from dtmn_cli.experiment import weights
from dtmn_cli.experiment.experiment import Experiment
from dtmn_cli.experiment.settings import PredictSettings
from dtmn_cli.experiment.weights import MODEL_FILE, Stored
from dtmn_cli.features.frontend import FrontEnd
from dtmn_cli.features.store import FeatureStore
from dtmn_cli.inference.adaptation import Enrolment, adapted, start_tracker
from dtmn_cli.inference.context import Context
from dtmn_cli.inference.listener import Listener
from dtmn_cli.inference.parts import Classifier, restore_autoencoder, restore_tdnn
from dtmn_cli.training.data import Feeder

PARTS = ("feats", "ssr", "sdtec", "tdnn")


class Description(NamedTuple):
    """What the networks make of each utterance on its own."""

    ids: list[str]
    scores: np.ndarray  # (utterances, classes)
    embeddings: np.ndarray  # (utterances, width)


class Decoded(NamedTuple):
    """(steps, classes) probabilities, sequence after sequence."""

    final: np.ndarray
    context_free: np.ndarray


def gather_parts(experiment: Experiment, names: tuple[str, ...] = PARTS) -> Stored:
    experiment.stage(names[-1]).require()
    return Stored.join({name: weights.load(experiment.path(name) / MODEL_FILE) for name in names})


@dataclass(frozen=True, eq=False)
class Recogniser:
    front_end: FrontEnd
    classifier: Classifier
    context: Context | None
    adapts: bool
    device: torch.device
    card: dict[str, Any]
    listener: Listener | None  # in exported models only

    @staticmethod
    def restore(stored: Stored, device: torch.device, source: Path) -> "Recogniser":
        try:
            context, card = None, stored.config.get("card", {})
            if "tdnn" in stored.config:
                clusters, tdnn = (
                    restore_autoencoder(stored.part("sdtec"), device),
                    stored.part("tdnn"),
                )
                context = Context(clusters, restore_tdnn(tdnn, device), tdnn.config)
            front_end = FrontEnd.restore(stored.part("feats"))
            classifier = Classifier.restore(stored.part("ssr"), device)
            listener = (
                Listener.restore(stored.part("listener")) if "listener" in stored.config else None
            )
            adapts = context.config["adapt"] if context else card.get("adapt", True)
        except (KeyError, TypeError, ValueError, RuntimeError):
            raise DtmnError(
                f"{source} is not a whole model. Make one with `dtmn export`."
            ) from None
        return Recogniser(front_end, classifier, context, adapts, device, card, listener)

    @property
    def classes(self) -> list[str]:
        return self.classifier.classes

    def featurise(self, clips: Mapping[str, np.ndarray]) -> FeatureStore:
        """The features of clips in memory, which are at the front end's rate."""
        ids = sorted(clips)
        matrices = self.front_end.features([clips[key] for key in ids], str(self.device))
        return FeatureStore.holding(ids, matrices, self.front_end.ivectors(matrices))

    def describe(self, store: FeatureStore, embed: bool = True) -> Description:
        expected = self.classifier.config["sizes"]["inputs"]
        if store.width != expected or (
            self.classifier.config["kind"] == "linear" and not store.pooled
        ):
            raise DtmnError(
                f"'{store.ids[0]}' has {store.lengths[0]} x {store.width} features, unlike the "
                f"model's training data, of width {expected}. Extract them in the same way."
            )
        feed = Feeder(store, self.classifier.view, self.device)
        scores = feed.apply(self.classifier.network)
        embeddings = feed.apply(self.context.clusters) if self.context and embed else scores[:, :0]
        return Description(store.ids, scores, embeddings)

    def context_for(self, settings: PredictSettings, constructed: bool) -> Context | None:
        """An invented order must not shape the output on real recordings, unless asked for."""
        if settings.context == "dtmn" and not self.context:
            raise DtmnError("This model was exported without its DTMN. Use --context none.")
        if not self.context or settings.context == "none":
            return None
        suits = constructed or not self.context.config["constructed"]
        return self.context if suits or settings.context == "dtmn" else None

    def _adapt(
        self,
        sequences: list[Sequence],
        rows: list[np.ndarray],
        scores: np.ndarray,
        offline: bool,
        enrolled: Mapping[str, Enrolment],
    ) -> np.ndarray:
        model = self.classifier.speakers
        if not offline:
            pairs = zip(sequences, rows, strict=True)
            return np.vstack(
                [
                    adapted(model, scores[own], False, enrolled.get(s.speaker, ()))
                    for s, own in pairs
                ]
            )
        # Offline, a speaker's separate clips are pooled, each once; a recording stands by itself.
        pools = defaultdict[tuple[str, str], dict[int, None]](dict)
        for sequence, own in zip(sequences, rows, strict=True):
            separate = sequence.listed or len(own) == 1
            pools[sequence.speaker, "" if separate else sequence.recording] |= dict.fromkeys(own)
        probabilities = np.zeros(scores.shape)
        for (speaker, recording), members in pools.items():
            own = np.array(list(members))
            if not recording:  # names often sort by label, which must not inform a prediction
                own = np.random.default_rng(0).permutation(np.sort(own))
            probabilities[own] = adapted(model, scores[own], True, enrolled.get(speaker, ()))
        return np.asarray(probabilities[np.concatenate(rows)])

    def decode(
        self,
        sequences: list[Sequence],
        description: Description,
        settings: PredictSettings,
        constructed: Container[str] = (),
        enrolled: Mapping[str, Enrolment] | None = None,
    ) -> Decoded:
        """`constructed` names the sequences whose order is invented."""
        row_of = {key: row for row, key in enumerate(description.ids)}
        rows = [np.array([row_of[step.utterance] for step in s.steps]) for s in sequences]
        steps, offline = np.concatenate(rows), settings.mode == "offline"
        alone = self.classifier.speakers.alone(description.scores)[steps]
        final = alone.copy()
        if self.adapts or enrolled:
            final = self._adapt(sequences, rows, description.scores, offline, enrolled or {})
        wanted = [bool(self.context_for(settings, s.recording in constructed)) for s in sequences]
        if self.context and any(wanted):
            chosen = np.repeat(wanted, [len(own) for own in rows])
            gap = self.context.config["max_gap"]
            lengths = [
                len(run)
                for s, w in zip(sequences, wanted, strict=True)
                if w
                for run in runs(s.steps, gap)
            ]
            embeddings = description.embeddings[steps[chosen]]
            final[chosen] = self.context.decode(final[chosen], embeddings, lengths, offline)
        return Decoded(final, alone)


class LiveSpeaker:
    """Causal decoding of one speaker, an utterance at a time."""

    def __init__(
        self, recogniser: Recogniser, settings: PredictSettings, enrolled: Enrolment
    ) -> None:
        self.model = recogniser.classifier.speakers
        self.tracker = (
            start_tracker(self.model, enrolled) if recogniser.adapts or enrolled else None
        )
        self.context = recogniser.context_for(settings, constructed=False)
        self.history, self.silent_since = torch.empty(0), -np.inf

    @torch.no_grad()
    def step(
        self, scores: np.ndarray, embedding: np.ndarray, start: Seconds, end: Seconds
    ) -> np.ndarray:
        probabilities = (
            self.tracker.step(scores) if self.tracker else self.model.alone(scores[None])[0]
        )
        if not self.context:
            return np.asarray(probabilities)
        if start - self.silent_since > self.context.config["max_gap"]:
            self.history = self.context.network.blank_history(1)
        inputs = self.context.inputs(probabilities[None], embedding[None])
        self.history, self.silent_since = self.context.network.advance(self.history, *inputs), end
        return np.asarray(self.context.labels(self.history[:, 0])[0])
