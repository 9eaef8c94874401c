"""A plot of a run's predicted sections and the reference sections."""

import io

from orchestrator.runs.results import RunResult
from orchestrator.runs.run import Run

MAX_SONG_COUNT = 3


def draw_predictions(run: Run, result: RunResult) -> bytes:
    """Return a PNG of the first test songs, or of validation songs if `run` has no test songs."""
    from matplotlib.figure import Figure

    from orchestrator.analyzer.plot import draw_sections

    songs = (run.test or run.validation)[:MAX_SONG_COUNT]
    predictions = (result.test if run.test else result.validation).predictions
    figure = Figure(figsize=(10, 0.5 + 0.9 * len(songs)))
    axes = figure.add_axes((0.08, 0.02, 0.9, 0.88))
    axes.set_axis_off()
    max_duration_s = max(song.duration_s for song in songs)
    for index, song in enumerate(songs):
        reference, y = song.annotations[0], -3.0 * index
        axes.text(0, y + 2.1, f"{song.key}, {song.duration_s:.0f} s", size=8, parse_math=False)
        draw_sections(axes, reference.sections, y + 1, 0.9, run.config.classes)
        if not reference.sections:
            axes.vlines(reference.boundaries_s, y + 1, y + 1.9, "black")
        draw_sections(axes, predictions[song.key].sections, y, 0.9, run.config.classes)
        for name, height in (("truth ", 1.45), ("predicted ", 0.45)):
            axes.text(0, y + height, name, size=8, ha="right", va="center")
    axes.set(xlim=(0, max_duration_s), ylim=(2.9 - 3 * len(songs), 2.6))
    kind = ("synthetic " if run.synthetic else "") + ("test" if run.test else "validation")
    figure.text(0.08, 0.93, f"{run.name}: {kind} songs", size=10, parse_math=False)
    figure.savefig(buffer := io.BytesIO(), format="png", dpi=90)
    return buffer.getvalue()
