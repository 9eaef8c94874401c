"""Agreement between the answers to a clip.

Equation 1 of Wang, Mysore and Dubnov (ISMIR 2017) divides the agreeing other answers by all N
answers, so its maximum is (N - 1) / N. Pairwise agreement divides by N - 1, so its expectation
does not depend on N.
"""

import numpy as np
import pandas as pd
from scipy import sparse

from crowd.records import RESAMPLE_COUNT, TOLERANCE_S
from data_adapters.common.bootstrap import compute_percentile_interval

_RESAMPLE_BLOCK_SIZE = 50  # limits the memory of the bootstrap weights


def count_agreeing_answers(groups: pd.Series, times_s: pd.Series) -> np.ndarray:
    """Count, for each answer, the other answers in its group that agree with it.

    Two answers agree if they are within `TOLERANCE_S`, or if both are "no change".

    Args:
        groups: Shape (answers,). The group label of each answer.
        times_s: Shape (answers,). Marks in seconds, or NaN for "no change".

    Returns:
        Integer counts, shape (answers,).
    """
    # Integer milliseconds plus a large offset per group reduce the count to a binary search.
    times_ms = np.nan_to_num(times_s.to_numpy() * 1000, nan=-1e6).round().astype(np.int64)
    keys = pd.factorize(groups)[0] * 10**9 + times_ms
    order = np.argsort(keys)
    sorted_keys, tolerance_ms = keys[order], round(TOLERANCE_S * 1000)
    starts = sorted_keys.searchsorted(sorted_keys - tolerance_ms)
    stops = sorted_keys.searchsorted(sorted_keys + tolerance_ms, "right")
    counts = np.empty_like(keys)
    counts[order] = stops - starts - 1
    return counts


def compute_answer_agreement(answers: pd.DataFrame) -> pd.Series:
    """Return Equation 1 for each answer: agreeing other answers over all answers to its clip."""
    counts = count_agreeing_answers(answers["clip"], answers["time_s"])
    return counts / _get_group_sizes(answers, "clip")


def compute_song_agreement(answers: pd.DataFrame) -> pd.DataFrame:
    """Compute the agreement statistics of each song.

    Args:
        answers: Table with `song`, `clip`, `listener`, `time_s` and `accepted`.

    Returns:
        A row per song with values in [0, 1]. `pairwise_agreement` and `agreement` (Equation 1) are
        means over accepted answers. Each has a chance level (suffix `_chance`) and a 95% interval
        (`_low`, `_high`). `agreement_authors` is the variant in the authors' code, and `_std` is
        a standard deviation. The row is NaN if no clip of the song has two accepted answers.
    """
    # The authors' code divides by N - 1, and counts agreement with rejected listeners.
    other_counts = (_get_group_sizes(answers, "clip") - 1).replace(0, np.nan)
    authors_scores = count_agreeing_answers(answers["clip"], answers["time_s"]) / other_counts
    authors_scores = authors_scores[answers["accepted"]]
    accepted = answers[answers["accepted"]]
    songs = accepted["song"]
    clip_sizes, song_sizes = _get_group_sizes(accepted, "clip"), _get_group_sizes(accepted, "song")
    scores = compute_answer_agreement(accepted)
    # Chance is the expectation under a random permutation of a song's answers among its clips.
    pair_rates = count_agreeing_answers(songs, accepted["time_s"]) / (song_sizes - 1).clip(lower=1)
    chance_scores = pair_rates.groupby(songs).transform("mean") * (clip_sizes - 1) / clip_sizes
    pairwise_scores = scores * clip_sizes / (clip_sizes - 1).replace(0, np.nan)
    table = pd.DataFrame(
        {
            "agreement": scores.groupby(songs).mean(),
            "agreement_std": scores.groupby(songs).std(ddof=0),
            "agreement_chance": chance_scores.groupby(songs).mean(),
            "agreement_authors": authors_scores.groupby(songs).mean(),
            "agreement_authors_std": authors_scores.groupby(songs).std(ddof=0),
        }
    )
    pairwise_table = pd.DataFrame(
        {
            "pairwise_agreement": pairwise_scores.groupby(songs).mean(),
            "pairwise_agreement_chance": pair_rates.groupby(songs).mean(),
        }
    )
    table = table.join(_bootstrap_agreement(accepted, scores).add_prefix("agreement_"))
    table = table.join(pairwise_table)
    table = table.join(
        _bootstrap_agreement(accepted, pairwise_scores).add_prefix("pairwise_agreement_")
    )
    return table.where(table["pairwise_agreement"].notna(), axis=0)


def _bootstrap_agreement(answers: pd.DataFrame, scores: pd.Series) -> pd.DataFrame:
    """Return each song's 95% interval from a Bayesian bootstrap over listeners.

    A resampled listener must not agree with their own copy, so the weights are applied to the
    first-order term of the statistic. An answer has coefficient 2 in that term, because it also
    changes the scores of the other answers to its clip. Answers whose score is NaN are ignored.
    """
    answers, scores = answers[scores.notna()], scores.dropna()
    if answers.empty:
        return pd.DataFrame(columns=["low", "high"], dtype=float)
    clip_means = scores.groupby(answers["clip"]).transform("mean")
    influences = (2 * scores - clip_means).to_numpy(np.float32)
    song_indices, titles = pd.factorize(answers["song"])
    coordinates = (song_indices, pd.factorize(answers["listener"])[0])
    sums = sparse.csr_array((influences, coordinates))
    counts = sparse.csr_array((np.ones_like(influences), coordinates))
    rng, replicates = np.random.default_rng(0), []
    for _ in range(RESAMPLE_COUNT // _RESAMPLE_BLOCK_SIZE):
        weights = rng.standard_exponential((sums.shape[1], _RESAMPLE_BLOCK_SIZE), np.float32) + 1e-9
        replicates.append(sums @ weights / (counts @ weights))
    low, high = compute_percentile_interval(np.hstack(replicates)).clip(0, 1)
    return pd.DataFrame({"low": low, "high": high}, titles, dtype=float)


def _get_group_sizes(answers: pd.DataFrame, column: str) -> pd.Series:
    return answers.groupby(column)[column].transform("size")
