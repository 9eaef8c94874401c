"""A generative model of listeners' answers, with defaults fitted to the pilot's even clips.

A song contains cues: the experts' boundaries, and minor changes that every listener can hear but
no expert marked. For each clip, a listener selects one cue or "no change", with a probability
proportional to its weight. The mark is the cue's time plus a lag and noise. The mark of a gradual
cue is uniform over the transition that ends at the cue.

A cue is a row of 4 values: time in seconds, weight, transition width in seconds, and 1 if minor.
"""

import json
from dataclasses import dataclass

import numpy as np
import pandas as pd

from crowd.records import CLIP_DURATION_S, Song, StudyData

_TIME, _WEIGHT, _WIDTH, _IS_MINOR = range(4)  # columns of a cue
_FULL_CONTEXT_S = 3  # a cue's weight decreases within this distance of a clip's edge


@dataclass(frozen=True)
class Crowd:
    """Parameters of the listener model. Weights are relative to "no change", which has 1.

    Attributes:
        musician_fraction: Fraction of listeners who are musicians.
        spammer_fraction: Fraction who do not listen. Half of them click at random times, and
            half at one fixed time each.
        screening_failure_rate: Fraction of all arrivals who fail the hearing screening.
        dropout_rate: Fraction of all arrivals who leave during their first task.
        boundary_weight: Median weight of an expert's boundary.
        minor_weight: Median weight of a minor cue.
        clear_weight: Weight of a hidden clip's boundary.
        weight_log_std: Standard deviation of the logarithm of the weights.
        minor_interval_s: Mean time between minor cues, in seconds.
        musician_minor_divisor: Divides the weight of minor cues for a musician.
        gradual_fraction: Fraction of cues that are gradual.
        gradual_width_s: Transition width of a gradual cue, in seconds.
        false_mark_rate: Probability of a uniformly random mark, for the median listener.
        lag_s: Mean delay of a mark, in seconds.
        noise_scale_s: Scale in seconds of the timing noise, a Student's t with 3 degrees of
            freedom.
        musician_noise_factor: Multiplies the timing noise of a musician.
        error_log_std: Standard deviation of the logarithm of a listener's `error_factor`, which
            multiplies their timing noise, their weight of "no change" and their false mark rate.
    """

    musician_fraction: float = 0.25
    spammer_fraction: float = 0.25
    screening_failure_rate: float = 0.3
    dropout_rate: float = 0.17
    boundary_weight: float = 7.9
    minor_weight: float = 1.9
    clear_weight: float = 81.0
    weight_log_std: float = 0.8
    minor_interval_s: float = 13.6
    musician_minor_divisor: float = 2.1
    gradual_fraction: float = 0.15
    gradual_width_s: float = 4.0
    false_mark_rate: float = 0.045
    lag_s: float = 0.23
    noise_scale_s: float = 0.63
    musician_noise_factor: float = 0.56
    error_log_std: float = 0.5


def sample_listeners(count: int, crowd: Crowd, rng: np.random.Generator) -> pd.DataFrame:
    """Sample the traits of `count` listeners.

    Returns:
        A row per listener with `musician`, `spammer`, `error_factor` and `fixed_time_s`: the time
        in seconds at which a spammer always clicks, or NaN for random times.
    """
    is_spammer = rng.random(count) < crowd.spammer_fraction
    return pd.DataFrame(
        {
            "musician": rng.random(count) < crowd.musician_fraction,
            "spammer": is_spammer,
            "fixed_time_s": np.where(
                rng.random(count) < 0.5, rng.uniform(0, CLIP_DURATION_S, count), np.nan
            ),
            "error_factor": rng.lognormal(0, crowd.error_log_std, count),
        }
    )


def sample_song_cues(song: Song, crowd: Crowd, rng: np.random.Generator) -> np.ndarray:
    """Sample the cues of a labelled song, with shape (cues, 4) and times from the song's start."""
    boundaries_s, end_s = np.array(song.experts[0][1:-1]), song.experts[0][-1]
    minor_times_s = rng.uniform(0, end_s, rng.poisson(end_s / crowd.minor_interval_s))
    times_s = np.concatenate([boundaries_s, minor_times_s])
    is_minor = np.arange(len(times_s)) >= len(boundaries_s)
    weights = np.where(is_minor, crowd.minor_weight, crowd.boundary_weight)
    weights = weights * rng.lognormal(0, crowd.weight_log_std, len(times_s))
    widths_s = crowd.gradual_width_s * (rng.random(len(times_s)) < crowd.gradual_fraction)
    return np.column_stack([times_s, weights, widths_s, is_minor])


def build_clear_cues(times_s: list[float], crowd: Crowd) -> np.ndarray:
    """Return the cues of a hidden clip with boundaries at `times_s`, with shape (cues, 4)."""
    return np.array([(time_s, crowd.clear_weight, 0, 0) for time_s in times_s])


def sample_clip_cues(plan: StudyData, crowd: Crowd, rng: np.random.Generator) -> np.ndarray:
    """Sample the cues of every clip of `plan`.

    Returns:
        Shape (clips, maximum cues per clip, 4), with times from the clip's start. Padding has
        weight 0.
    """
    song_cues = {song.title: sample_song_cues(song, crowd, rng) for song in plan.songs}
    clip_cues = []
    clips = plan.clips[["song", "start_s", "end_s", "expected"]]
    for title, start_s, end_s, expected in clips.values:
        if isinstance(expected, str):
            clip_cues.append(build_clear_cues(json.loads(expected), crowd))
            continue
        cues = song_cues[title]
        cues = cues[(cues[:, _TIME] > start_s) & (cues[:, _TIME] < end_s)]
        cues[:, _TIME] -= start_s
        edge_distances_s = np.minimum(cues[:, _TIME], end_s - start_s - cues[:, _TIME])
        cues[:, _WEIGHT] *= np.minimum(edge_distances_s / _FULL_CONTEXT_S, 1) ** 2
        clip_cues.append(cues)
    padded = np.zeros((len(clip_cues), max(1, *map(len, clip_cues)), 4))
    for index, cues in enumerate(clip_cues):
        padded[index, : len(cues)] = cues
    return padded


def sample_answers(
    cues: np.ndarray,
    clip_indices: np.ndarray,
    listeners: pd.DataFrame,
    crowd: Crowd,
    rng: np.random.Generator,
) -> np.ndarray:
    """Sample one answer for each pair of a clip and a listener.

    Args:
        cues: Shape (clips, cues, 4), from `sample_clip_cues`.
        clip_indices: Shape (answers,). Indices into the first axis of `cues`.
        listeners: One row of `sample_listeners` for each answer.
        crowd: Model parameters.
        rng: Random number generator.

    Returns:
        Shape (answers,). Marks in seconds from the clip's start, or NaN for "no change".
    """
    count = len(clip_indices)
    is_musician = listeners["musician"].to_numpy()
    error_factors = listeners["error_factor"].to_numpy()
    is_attenuated = is_musician[:, None] & (cues[clip_indices, :, _IS_MINOR] > 0)
    divisors = np.where(is_attenuated, crowd.musician_minor_divisor, 1)
    cumulative_weights = (cues[clip_indices, :, _WEIGHT] / divisors).cumsum(axis=1)
    draws = rng.random(count) * (cumulative_weights[:, -1] + error_factors)
    selected_cues = cues[clip_indices, (cumulative_weights > draws[:, None]).argmax(axis=1)]
    scales_s = (
        crowd.noise_scale_s * error_factors * np.where(is_musician, crowd.musician_noise_factor, 1)
    )
    times_s = (
        selected_cues[:, _TIME]
        + crowd.lag_s
        + scales_s * rng.standard_t(3, count)
        - selected_cues[:, _WIDTH] * rng.random(count)
    )
    times_s[draws >= cumulative_weights[:, -1]] = np.nan
    random_times_s = rng.uniform(0, CLIP_DURATION_S, count)
    is_false_mark = rng.random(count) < crowd.false_mark_rate * error_factors
    times_s = np.where(is_false_mark, random_times_s, times_s)
    fixed_times_s = listeners["fixed_time_s"]
    spam_times_s = np.where(fixed_times_s.isna(), random_times_s, fixed_times_s)
    return np.where(listeners["spammer"], spam_times_s, times_s).clip(0, CLIP_DURATION_S).round(2)
