"""Cross-validated consensus thresholds, and scores against the experts' boundaries."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from mir_eval.util import f_measure, match_events

from crowd.analysis import consensus
from crowd.analysis.consensus import Peaks, SongAnswers
from crowd.records import RESAMPLE_COUNT, TOLERANCE_S
from data_adapters.common.bootstrap import bootstrap_mean_interval

# For each annotator of a song, the boundary times in seconds, start and end included.
ExpertBoundaries = list[list[float]]
CANDIDATE_THRESHOLDS = np.arange(0.05, 0.8, 0.05)
MIN_SONGS_TO_TUNE = 4
MAX_FOLDS = 10
BREAK_EVEN_PROBABILITY = 0.39  # a boundary raises F if its probability of a hit exceeds F / 2
ESTIMATE_NAMES = ("musicians", "others", "paper", "tuned", "weighted")


def compute_hit_rate(experts: ExpertBoundaries, times_s: np.ndarray) -> np.ndarray:
    """Score estimated boundaries at `TOLERANCE_S`, counting the song's start and end as hits.

    Args:
        experts: Reference boundaries.
        times_s: Shape (boundaries,). Estimated times in seconds, without the start and end.

    Returns:
        Shape (3,): precision, recall and F-measure, each averaged over the annotators.
    """
    scores = []
    for reference_s in experts:
        interior_s = times_s[(times_s > reference_s[0]) & (times_s < reference_s[-1])]
        estimate_s = np.concatenate(([reference_s[0]], interior_s, [reference_s[-1]]))
        hit_count = len(match_events(np.array(reference_s), estimate_s, TOLERANCE_S))
        precision, recall = hit_count / len(estimate_s), hit_count / len(reference_s)
        scores.append((precision, recall, f_measure(precision, recall)))
    return np.mean(scores, axis=0)


def estimate_weighted_boundaries(
    song_answers: dict[str, SongAnswers], experts: dict[str, ExpertBoundaries]
) -> dict[str, np.ndarray]:
    """Return the weighted consensus of each song: times in seconds, shape (boundaries,).

    A song's threshold is fitted to the `experts` of other songs only. With fewer than
    `MIN_SONGS_TO_TUNE` labelled songs, it is `consensus.DEFAULT_THRESHOLD`.
    """
    peaks = {
        title: consensus.find_weighted_peaks(answers) for title, answers in song_answers.items()
    }
    is_hit = {title: _flag_hits(peaks[title], experts[title]) for title in experts}

    def fit_threshold(titles: list[str]) -> float:
        return _fit_logistic_threshold(
            np.concatenate([peaks[title].heights for title in titles]),
            np.concatenate([is_hit[title] for title in titles]),
        )

    thresholds = _cross_validate_thresholds(
        list(song_answers), list(experts), fit_threshold, consensus.DEFAULT_THRESHOLD
    )
    return {title: peaks[title].select_times(thresholds[title]) for title in song_answers}


def score_songs(
    song_answers: dict[str, SongAnswers],
    experts: dict[str, ExpertBoundaries],
    weighted_boundaries: dict[str, np.ndarray],
) -> pd.DataFrame:
    """Score each kind of consensus on each song of `experts`.

    Args:
        song_answers: Accepted answers by song title.
        experts: Reference boundaries by song title.
        weighted_boundaries: The result of `estimate_weighted_boundaries`.

    Returns:
        A row per song with `NAME_p`, `NAME_r` and `NAME_f` (precision, recall and F-measure) for
        each of `ESTIMATE_NAMES`, or NaN where that estimate is unavailable.
    """
    peaks = {title: consensus.find_paper_peaks(song_answers[title]) for title in experts}
    f_measures = {title: _score_thresholds(peaks[title], experts[title]) for title in experts}

    def fit_threshold(titles: list[str]) -> float:
        mean_f_measures = np.mean([f_measures[title] for title in titles], axis=0)
        return CANDIDATE_THRESHOLDS[mean_f_measures.argmax()]

    thresholds = _cross_validate_thresholds(list(experts), list(experts), fit_threshold, np.nan)
    rows = {}
    for title, references in experts.items():
        answers = song_answers[title]
        paper_peaks = {
            group: consensus.find_paper_peaks(answers.select_rows(mask))
            for group, mask in answers.group_masks.items()
            if mask.any()
        } | {"paper": peaks[title]}
        estimates = {
            name: group_peaks.select_times(consensus.PAPER_THRESHOLD)
            for name, group_peaks in paper_peaks.items()
        }
        estimates["weighted"] = weighted_boundaries[title]
        if not np.isnan(thresholds[title]):
            estimates["tuned"] = peaks[title].select_times(thresholds[title])
        rows[title] = {
            f"{name}_{metric}": value
            for name, times_s in estimates.items()
            for metric, value in zip("prf", compute_hit_rate(references, times_s), strict=True)
        }
    columns = [f"{name}_{metric}" for name in ESTIMATE_NAMES for metric in "prf"]
    return pd.DataFrame.from_dict(rows, orient="index").reindex(columns=columns)


def compare_methods(scores: pd.DataFrame) -> pd.DataFrame:
    """Summarize the result of `score_songs`.

    Returns:
        A row for each estimate and each paired difference, with the mean F-measure `f` and the
        bounds `low` and `high` of its 95% bootstrap interval over songs.
    """
    rows = {name: scores[f"{name}_f"] for name in ESTIMATE_NAMES}
    for method, baseline in (("tuned", "paper"), ("weighted", "paper"), ("weighted", "tuned")):
        rows[f"{method} - {baseline}"] = rows[method] - rows[baseline]
    summary = {
        name: bootstrap_mean_interval(values.dropna().to_numpy(), RESAMPLE_COUNT)
        for name, values in rows.items()
    }
    return pd.DataFrame(summary, ["f", "low", "high"]).T


def _cross_validate_thresholds(
    titles: list[str],
    labelled_titles: list[str],
    fit_threshold: Callable[[list[str]], float],
    default: float,
) -> dict[str, float]:
    """Fit each song's threshold without that song: leave-one-out, or `MAX_FOLDS` folds."""
    if len(labelled_titles) < MIN_SONGS_TO_TUNE:
        return dict.fromkeys(titles, default)
    thresholds = dict.fromkeys(titles, fit_threshold(labelled_titles))
    for fold in range(min(MAX_FOLDS, len(labelled_titles))):
        held_out = set(labelled_titles[fold::MAX_FOLDS])
        training_titles = [title for title in labelled_titles if title not in held_out]
        thresholds |= dict.fromkeys(held_out, fit_threshold(training_titles))
    return thresholds


def _score_thresholds(peaks: Peaks, experts: ExpertBoundaries) -> np.ndarray:
    """Return the F-measure at each of `CANDIDATE_THRESHOLDS`, scoring each peak set only once."""
    peak_counts = (peaks.heights > CANDIDATE_THRESHOLDS[:, None]).sum(axis=1)
    _, unique_indices, inverse = np.unique(peak_counts, return_index=True, return_inverse=True)
    f_measures = [
        compute_hit_rate(experts, peaks.select_times(threshold))[2]
        for threshold in CANDIDATE_THRESHOLDS[unique_indices]
    ]
    return np.array(f_measures)[inverse]


def _flag_hits(peaks: Peaks, experts: ExpertBoundaries) -> np.ndarray:
    """Return whether each peak is within `TOLERANCE_S` of a boundary of the first annotator."""
    return (np.abs(peaks.times_s[:, None] - experts[0][1:-1]) <= TOLERANCE_S).any(axis=1)


def _fit_logistic_threshold(heights: np.ndarray, is_hit: np.ndarray) -> float:
    """Return the peak height at which the probability of a hit is `BREAK_EVEN_PROBABILITY`.

    On few songs, a logistic fit has much lower variance than the best-scoring threshold.
    """
    from sklearn.linear_model import LogisticRegression  # deferred: the import takes about 1 s

    if is_hit.all() or not is_hit.any():
        return consensus.DEFAULT_THRESHOLD
    model = LogisticRegression(alpha=0.01).fit(np.log(heights)[:, None], is_hit)
    slope = model.coef_.item()
    if slope <= 0:
        return consensus.DEFAULT_THRESHOLD
    log_odds = np.log(BREAK_EVEN_PROBABILITY / (1 - BREAK_EVEN_PROBABILITY))
    return float(np.exp((log_odds - model.intercept_.item()) / slope))
