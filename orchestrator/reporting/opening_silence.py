"""The opening silence that every row of a table gets, in place of any that it marked itself.

Some corpora open nearly every song with a fraction of a second of silence. Its end is a boundary
that a constant predicts, so a system that marks it would gain on the others without merit.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import takewhile

from data_adapters.annotation import Annotation, Section, Span
from orchestrator.config.schema import MAX_OPENING_SILENCE_S, GridConfig
from orchestrator.runs.results import RunResult, load_result, score_predictions
from orchestrator.runs.run import Run


def replace_opening_silence(estimate: Annotation, silence_s: float) -> Annotation:
    """Remove the short opening silence of `estimate`, and add one of `silence_s` seconds.

    Args:
        estimate: A system's output for one song.
        silence_s: Less than `MAX_OPENING_SILENCE_S`; 0 adds no silence.

    Returns:
        The new estimate. No silence is added to one that opens with a long silence, or that has
        another boundary before `MAX_OPENING_SILENCE_S`.
    """
    labelled = sorted((*estimate.sections, *estimate.unclassified))
    opening = list(takewhile(_is_short_opening_silence, labelled[:-1]))
    head = labelled[len(opening)] if labelled else None
    start_s, *later_s = estimate.boundaries_s
    if opening and head:
        later_s = [time_s for time_s in later_s if time_s > head.start_s]
    adds_silence = (
        silence_s > 0
        and start_s < MAX_OPENING_SILENCE_S <= min(later_s, default=0)
        and (head is None or head.label != "silence")
    )
    if not adds_silence and not opening:
        return estimate
    opening_s = (0.0, silence_s) if adds_silence else (start_s,)

    def move_head(sections: Sequence[Section]) -> tuple[Section, ...]:
        return tuple(
            section._replace(start_s=opening_s[-1]) if section == head else section
            for section in sections
            if section not in opening
        )

    added = (Section(0.0, silence_s, "silence"),) if adds_silence and estimate.sections else ()
    first_span, *later_spans = (s for s in estimate.boundary_spans if s.end_s >= later_s[0])
    return Annotation(
        added + move_head(estimate.sections),
        (*opening_s, *later_s),
        (Span(opening_s[0], first_span.end_s), *later_spans),
        move_head(estimate.unclassified),
    )


def _is_short_opening_silence(section: Section) -> bool:
    return section.label == "silence" and section.end_s < MAX_OPENING_SILENCE_S


def replace_opening_silences(
    predictions: Mapping[str, Annotation], silence_s: float
) -> dict[str, Annotation]:
    """Apply `replace_opening_silence` to `predictions`, which are by song key."""
    return {key: replace_opening_silence(value, silence_s) for key, value in predictions.items()}


def load_table_result(run: Run, config: GridConfig) -> RunResult:
    """Return the result of `run`, with the table's opening silence in the scored songs."""
    result = load_result(run)
    stored = getattr(result, config.score_on)
    predictions = replace_opening_silences(stored.predictions, config.opening_silence_s)
    if predictions == stored.predictions:
        return result
    songs, metric_names = getattr(run, config.score_on), list(stored.scores)
    scores = score_predictions(songs, predictions, metric_names, run.output_directory)
    evaluation = replace(stored, predictions=predictions, scores=scores)
    return replace(result, **{config.score_on: evaluation})


def describe_opening_silence(silence_s: float) -> str:
    """Return the table's note for an opening silence of `silence_s` seconds."""
    if silence_s:
        return f"Every row opens each song with {silence_s:g} s of silence, in place of its own."
    return f"An opening silence under {MAX_OPENING_SILENCE_S:g} s is removed from every row."
