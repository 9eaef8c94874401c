"""The complete analysis of simulated, served or imported answers: the paper's Tables 2 to 5."""

import json
from dataclasses import dataclass
from typing import Any

import pandas as pd

from crowd.analysis import agreement, consensus, counts, quality_control, validation
from crowd.analysis.consensus import SongAnswers
from crowd.records import Song, StudyData
from data_adapters.errors import InputError

FORMAT_VERSION = 1


@dataclass
class AnalysisResult:
    """The result of `analyze_study`. Dicts are keyed by song title.

    Attributes:
        songs: The songs with accepted answers. Each has `duration_s` set.
        unanswered_titles: The studied songs without an accepted answer.
        song_answers: The accepted answers of those songs.
        listeners: All listeners, with `status` and `reason`.
        batch_counts: Table 2.
        song_counts: Table 3.
        scores: Table 4, extended by the other kinds of consensus.
        agreement: Table 5, extended by the pairwise agreement.
        method_comparison: Mean F-measure of each kind of consensus, with 95% intervals.
        hidden_clip_counts: Answer count and hit fraction of each hidden clip.
        boundaries: The weighted consensus, as returned by `consensus.measure_boundaries`.
        rule: The acceptance rule that classified the listeners.
    """

    songs: dict[str, Song]
    unanswered_titles: list[str]
    song_answers: dict[str, SongAnswers]
    listeners: pd.DataFrame
    batch_counts: pd.DataFrame
    song_counts: pd.DataFrame
    scores: pd.DataFrame
    agreement: pd.DataFrame
    method_comparison: pd.DataFrame
    hidden_clip_counts: pd.DataFrame
    boundaries: dict[str, list[dict[str, float | str]]]
    rule: str

    @property
    def sources(self) -> list[str]:
        """The distinct values of the listeners' `source` column, sorted."""
        return sorted(self.listeners["source"].unique())

    @property
    def is_simulated(self) -> bool:
        """Whether the listeners are simulated."""
        return "simulated" in self.sources

    def to_metrics(self) -> dict[str, float]:
        """Return the study-level scalars for experiment tracking, without unavailable ones."""
        metrics = [
            self.listeners["status"].value_counts().add_prefix("listeners_"),
            self.song_counts[["annotations"]].sum(),
            self.agreement[["pairwise_agreement", "pairwise_agreement_chance"]].mean(),
            self.agreement[["agreement", "agreement_chance", "agreement_authors"]].mean(),
            self.method_comparison["f"].rename(
                lambda name: "HR3F_" + name.replace(" - ", "_minus_")
            ),
        ]
        return pd.concat(metrics).dropna().astype(float).to_dict()

    def to_dict(self) -> dict[str, Any]:
        """Return the content of analysis.json, with None for unavailable values."""
        songs = table_to_dict(self.song_counts.join([self.agreement, self.scores]))
        return {
            "format_version": FORMAT_VERSION,
            "simulated": self.is_simulated,
            "sources": self.sources,
            "rule": self.rule,
            "batches": table_to_dict(self.batch_counts),
            "methods": table_to_dict(self.method_comparison),
            "songs": {
                title: row | {"boundaries": self.boundaries[title]} for title, row in songs.items()
            },
            "unanswered_songs": self.unanswered_titles,
        }


def table_to_dict(table: pd.DataFrame) -> dict[str, Any]:
    """Convert `table` to JSON-serializable rows by index label, with 6 decimals and no NaN."""
    return json.loads(table.to_json(orient="index", double_precision=6))


def analyze_study(
    data: StudyData, rule: str = "odds", fit_threshold: bool = True
) -> AnalysisResult:
    """Classify the listeners, and compute agreement, consensus boundaries and scores.

    Args:
        data: The study's tables.
        rule: A key of `quality_control.ACCEPTANCE_RULES`.
        fit_threshold: If False, the weighted consensus uses `consensus.DEFAULT_THRESHOLD` and
            does not depend on any expert label.

    Raises:
        InputError: No accepted listener has answered a studied clip.
    """
    listeners = quality_control.classify_listeners(data, rule)
    answers = quality_control.join_valid_answers(data, listeners)
    accepted_answers = answers[answers["accepted"]]
    if accepted_answers.empty:
        raise InputError(
            f"the study has no answers by accepted listeners ({len(listeners)} listeners in "
            "total). `musfa crowd status` lists the reasons; `ingest` or `serve` adds answers."
        )
    song_answers = consensus.group_answers_by_song(accepted_answers)
    ends_s = data.clips.groupby("song")["end_s"].max()
    songs = {
        song.title: song.model_copy(update={"duration_s": song.duration_s or ends_s[song.title]})
        for song in data.songs
        if song.title in song_answers
    }
    experts = {title: song.experts for title, song in songs.items() if song.experts}
    estimates_s = validation.estimate_weighted_boundaries(
        song_answers, experts if fit_threshold else {}
    )
    scores = validation.score_songs(song_answers, experts, estimates_s)
    boundaries = {
        title: consensus.measure_boundaries(
            song_answers[title], estimates_s[title][estimates_s[title] < song.duration_s]
        )
        for title, song in songs.items()
    }
    return AnalysisResult(
        songs=songs,
        unanswered_titles=sorted(set(data.studied_clips["song"]) - set(songs)),
        song_answers=song_answers,
        listeners=listeners,
        batch_counts=counts.count_by_batch(data, listeners, accepted_answers),
        song_counts=counts.count_by_song(data, answers).loc[list(songs)],
        scores=scores,
        agreement=agreement.compute_song_agreement(answers).reindex(list(songs)),
        method_comparison=validation.compare_methods(scores),
        hidden_clip_counts=counts.count_by_hidden_clip(data),
        boundaries=boundaries,
        rule=rule,
    )
