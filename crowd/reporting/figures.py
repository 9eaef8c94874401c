"""The paper's Figures 2 to 4 for one song, and the plot of F-measure against listener count.

Song titles are rendered in the HTML page, because matplotlib's font lacks many writing systems.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from crowd.analysis import consensus
from crowd.analysis.consensus import SongAnswers
from crowd.records import Song
from data_adapters.files import audio

EXPERT_COLOR, CROWD_COLOR, PAPER_COLOR = "#1f8fd6", "#17663f", "#c77700"
WIDTH_INCHES, DPI = 8, 130


def plot_marks(song: Song, song_answers: SongAnswers) -> Figure:
    """Plot Figure 2: each group's marks, below a spectrogram if the recording exists."""
    has_spectrogram = has_recording(song)
    figure, axes = _create_time_axes(song, 3.0 if has_spectrogram else 1.6, show_y_ticks=False)
    masks = {"all": np.ones_like(song_answers.is_musician)} | song_answers.group_masks
    marks_s = np.where(song_answers.is_duplicate, np.nan, song_answers.mark_s)
    for row, mask in enumerate(masks.values()):
        times_s = np.unique(marks_s[mask].round(2))
        axes.vlines(times_s, -row - 0.9, -row - 0.1, color=CROWD_COLOR, linewidth=0.7, alpha=0.6)
    axes.set_yticks(
        [-0.5, -1.5, -2.5, *[2] * has_spectrogram], [*masks, *["CQT"] * has_spectrogram]
    )
    axes.set_ylim(-3, 4 * has_spectrogram)
    if has_spectrogram:
        cqt_db, duration_s = _compute_cqt_db(Path(song.audio or ""))
        axes.imshow(cqt_db, "magma", origin="lower", aspect="auto", extent=(0, duration_s, 0, 4))
    _draw_expert_boundaries(axes, song)
    return figure


def plot_coverage(song: Song, song_answers: SongAnswers) -> Figure:
    """Plot Figure 3: the number of answers that cover each second."""
    figure, axes = _create_time_axes(song, 1.3)
    counts = consensus.compute_coverage(song_answers, frame_rate_hz=1)
    axes.stairs(counts, np.arange(len(counts) + 1), fill=True, color=CROWD_COLOR, alpha=0.6)
    axes.set_ylabel("answers")
    return figure


def plot_detection_curves(song: Song, song_answers: SongAnswers, boundaries: list[dict]) -> Figure:
    """Plot Figure 4: both detection curves, and the strength and width of `boundaries`."""
    figure, axes = _create_time_axes(song, 1.7)
    for compute_curve, frame_rate_hz, color in (
        (consensus.compute_paper_curve, consensus.PAPER_FRAME_RATE_HZ, PAPER_COLOR),
        (consensus.compute_weighted_curve, consensus.WEIGHTED_FRAME_RATE_HZ, CROWD_COLOR),
    ):
        curve = compute_curve(song_answers)
        axes.plot(np.arange(len(curve)) / frame_rate_hz, curve, color=color, linewidth=1)
    times_s, strengths, widths_s = (
        np.array([boundary[key] for boundary in boundaries])
        for key in ("time_s", "strength", "width_s")
    )
    axes.errorbar(times_s, strengths, xerr=widths_s / 2, fmt="o", color="black", markersize=3)
    axes.set_ylim(0, 1.08)
    _draw_expert_boundaries(axes, song)
    return figure


def plot_sample_size_curve(table: pd.DataFrame, target_f: float) -> Figure:
    """Plot simulated F-measure against listeners per clip.

    Args:
        table: Indexed by listeners per clip, with the columns `f`, `f_std` and `cost_usd`.
        target_f: F-measure at which a horizontal line is drawn.
    """
    figure = Figure((WIDTH_INCHES, 4), DPI, layout="constrained")
    axes = figure.subplots()
    axes.errorbar(table.index, table["f"], table["f_std"], fmt="o-", color=CROWD_COLOR, capsize=3)
    axes.axhline(target_f, color=PAPER_COLOR, linestyle="--", label=f"target, {target_f:g}")
    labels = [f"{count}\n${cost_usd:,.0f}" for count, cost_usd in table["cost_usd"].items()]
    axes.set_xscale("log")
    axes.set_xticks(table.index, labels, fontsize=8, parse_math=False)
    axes.set_xlabel("paid listeners per clip, and the study's cost with an estimated platform fee")
    axes.set(
        ylabel="consensus F at 3 s", title="Simulated listeners: mean and deviation of studies"
    )
    axes.minorticks_off()
    axes.legend(loc="lower right")
    return figure


def has_recording(song: Song) -> bool:
    """Return whether the song's audio file exists."""
    return bool(song.audio and Path(song.audio).is_file())


def _create_time_axes(
    song: Song, height_inches: float, show_y_ticks: bool = True
) -> tuple[Figure, Axes]:
    figure = Figure((WIDTH_INCHES, height_inches), DPI)
    bottom = 0.45 / height_inches
    axes = figure.add_axes((0.105, bottom, 0.88, 0.96 - bottom))
    axes.set(xlim=(0, song.duration_s), xlabel="seconds")
    axes.tick_params(left=show_y_ticks)
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def _draw_expert_boundaries(axes: Axes, song: Song) -> None:
    if song.experts:
        times_s, transform = song.experts[0][1:-1], axes.get_xaxis_transform()
        axes.vlines(times_s, 0, 1, EXPERT_COLOR, "dashed", linewidth=1, transform=transform)


def _compute_cqt_db(path: Path) -> tuple[np.ndarray, float]:
    """Return the constant-Q spectrogram in dB, shape (bins, frames), and its duration in s."""
    import librosa  # deferred: slow to import, and only needed for studies with recordings

    sample_rate_hz = 11025
    samples = audio.load_audio(path, sample_rate_hz)
    magnitudes = np.abs(librosa.cqt(samples, sr=sample_rate_hz, hop_length=1024))
    cqt_db = librosa.amplitude_to_db(magnitudes, ref=np.max, top_db=60)
    return cqt_db, len(samples) / sample_rate_hz
