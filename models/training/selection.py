"""Model selection on validation songs: the decoder setting, and confidence calibration."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from models import metrics
from models.decoding import Curves, Estimate
from models.inference.curves import predict_curves_batched
from models.inference.model import compute_logit
from models.networks.base import Network, Setting
from models.training import distributed
from models.training.sampler import Song

ScoredEstimate = tuple[Estimate, dict[str, float]]


class Selection(NamedTuple):
    """The best decoder setting, with its score and estimates on the validation songs."""

    setting: Setting
    score: float
    estimates: list[Estimate]  # one for each song


def select_setting(
    network: Network,
    songs: Sequence[Song],
    chunk_s: float,
    settings: Sequence[Setting] = (),
    metric_names: Sequence[str] = (),
) -> Selection:
    """Select the first of `settings` with the best mean of `metric_names` on `songs`.

    They default to the network's settings and selection metrics.
    """
    settings = settings or network.settings()
    metric_names = metric_names or network.selection_metrics

    def score_settings(song: Song, curves: Curves) -> list[ScoredEstimate]:
        estimates = network.decode(curves, settings)
        scores = {
            estimate: metrics.score_estimate(song.annotations, estimate.annotation, metric_names)
            for estimate in set(estimates)
        }
        return [(estimate, scores[estimate]) for estimate in estimates]

    def score_shard(shard: Sequence[Song]) -> Iterable[list[ScoredEstimate]]:
        curves = predict_curves_batched(network, (song.features() for song in shard), chunk_s)
        return map(score_settings, shard, curves)

    by_setting = list(zip(*distributed.map_shards(score_shard, songs), strict=True))
    means = np.nan_to_num([pd.DataFrame(s for _, s in t).mean().mean() for t in by_setting])
    best = int(means.argmax())
    return Selection(settings[best], float(means[best]), [e for e, _ in by_setting[best]])


def fit_calibration(songs: Sequence[Song], estimates: Sequence[Estimate]) -> tuple[float, float]:
    """Return the slope and offset of Platt scaling for the confidences of `estimates`.

    A calibrated confidence is the expected fraction of its section that has the correct class.
    """
    rows = []
    for song, estimate in zip(songs, estimates, strict=True):
        for annotation in song.annotations:
            for section, confidence in zip(estimate.sections, estimate.confidences, strict=True):
                overlaps_s = np.zeros(2)
                for start_s, end_s, label in annotation.sections:
                    overlap_s = min(end_s, section.end_s) - max(start_s, section.start_s)
                    overlaps_s[int(label == section.label)] += max(0, overlap_s)
                if overlaps_s.any():
                    fractions = overlaps_s / overlaps_s.sum()
                    rows += [
                        (confidence, is_correct, fractions[is_correct]) for is_correct in (0, 1)
                    ]
    if not rows:
        return 1.0, 0.0
    confidences, is_correct, weights = np.array(rows).T
    regression = LogisticRegression().fit(compute_logit(confidences)[:, None], is_correct, weights)
    return float(regression.coef_[0, 0]), float(regression.intercept_[0])
