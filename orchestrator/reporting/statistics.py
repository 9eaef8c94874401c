"""Statistics of the table's rows: means, paired differences, intervals and the paper's scores."""

from collections.abc import Container, Mapping, Sequence

import numpy as np
import pandas as pd

from data_adapters.common.bootstrap import MeanInterval
from data_adapters.common.names import get_lead_artist_key
from data_adapters.corpora.registry import CORPORA
from data_adapters.splits.components import label_connected_components
from models.metrics import METRICS
from orchestrator.config.schema import GridConfig
from orchestrator.data.dataset import Dataset, get_corpus_title
from orchestrator.reporting import published
from orchestrator.reporting.intervals import compute_mean_interval
from orchestrator.reporting.opening_silence import describe_opening_silence
from orchestrator.reporting.scores import Row
from orchestrator.reporting.table import (
    SONGS_AND_TRAINING,
    SONGS_ONLY,
    SONGS_ONLY_NOTE,
    VALIDATION_SET,
    Record,
    Table,
)


def build_table(
    config: GridConfig, dataset: Dataset, rows: Sequence[Row], notes: Sequence[str]
) -> Table:
    """Summarize `rows`, and append `notes` to the generated footnotes."""
    scored_rows: dict[tuple[str, str | None], Row] = {
        (row.corpus, row.name): row for row in rows if not row.failure
    }
    groups = _group_dependent_songs(
        dataset, {key for row in scored_rows.values() for key in row.scores.index}
    )
    has_several_seeds = any(len(row.scores_by_seed) > 1 for row in rows)
    records = []
    for row in rows:
        record = _describe_row(config, dataset, row)
        if not row.failure:
            statistics = _summarize_seeds(row, groups) if has_several_seeds else {}
            if row.versus != row.name and (other := scored_rows.get((row.corpus, row.versus))):
                statistics |= _summarize_difference(row, other, groups)
            if statistics:
                coverage = SONGS_AND_TRAINING if has_several_seeds else SONGS_ONLY
                record |= statistics | {"interval_covers": coverage}
        records.append(record | _quote_paper(config, dataset, row))
    columns = dict.fromkeys(column for record in records for column in record)
    records = [
        columns | {key: value for key, value in record.items() if not pd.isna(value)}
        for record in records
    ]
    notes = [*_build_notes(config, dataset, rows, records), *notes, *config.notes]
    return Table(list(METRICS), records, notes, any(row.failure for row in rows))


def _group_dependent_songs(dataset: Dataset, keys: Container[str]) -> dict[str, int]:
    """Return a group id by song key, which the songs of one artist and all copies share."""
    tracks = [track for corpus in dataset.tracks.values() for track in corpus if track.key in keys]
    group_ids = label_connected_components(
        (dataset.song_ids[track.key], get_lead_artist_key(track.artist) or (track.key,))
        for track in tracks
    )
    return {track.key: group_id for track, group_id in zip(tracks, group_ids, strict=True)}


def _describe_row(config: GridConfig, dataset: Dataset, row: Row) -> Record:
    record: Record = {"test_set": get_corpus_title(row.corpus), "system": row.name}
    if row.failure:
        record |= dict.fromkeys(METRICS, "failed") | {"songs": None}
    else:
        scores = row.scores
        record |= dict.fromkeys(METRICS) | scores.mean().to_dict() | {"songs": len(scores)}
    is_paper_test = row.corpus in CORPORA and not dataset.synthetic and config.score_on == "test"
    record["paper_songs"] = CORPORA[row.corpus].paper_song_count if is_paper_test else None
    record |= {"data": "synthetic" if dataset.synthetic else "user's", "scored_on": config.score_on}
    if row.plan:
        record["leaks_kept" if config.allow_leaks else "leaks_removed"] = row.plan.leak_count
    return record | ({"failure": row.failure} if row.failure else {})


def _summarize_seeds(row: Row, groups: Mapping[str, int]) -> Record:
    """Return each metric's standard deviation over seeds, and the interval of its mean."""
    deviations = pd.DataFrame(scores.mean() for scores in row.scores_by_seed).std().dropna()
    record = deviations.add_suffix(" sd").to_dict()
    for name, (_, low, high) in _compute_intervals(row.scores_by_seed, row.run_ids, groups).items():
        record |= {f"{name} low": _clip_bound(low, 0), f"{name} high": _clip_bound(high, 0)}
    return record


def _summarize_difference(row: Row, other: Row, groups: Mapping[str, int]) -> Record:
    """Return the columns for `row` minus `other`, paired by song and by seed."""
    seed_count = max(len(row.scores_by_seed), len(other.scores_by_seed))
    # An untrained row has one set of scores, which is the same for every seed.
    first, second = ((each.scores_by_seed * seed_count)[:seed_count] for each in (row, other))
    differences = [(a - b).reindex(columns=a.columns) for a, b in zip(first, second, strict=True)]
    record: Record = {}
    intervals = _compute_intervals(differences, row.run_ids or other.run_ids, groups)
    for name, (mean, low, high) in intervals.items():
        record[f"{name} diff"] = mean
        record |= {
            f"{name} diff low": _clip_bound(low, -1),
            f"{name} diff high": _clip_bound(high, -1),
        }
    return {"versus": other.name, **record} if record else {}


def _compute_intervals(
    scores_by_seed: Sequence[pd.DataFrame],
    run_ids: Mapping[str, Sequence[str]],
    groups: Mapping[str, int],
) -> dict[str, MeanInterval]:
    """Return the interval of each metric that some song has a score for."""
    intervals = {}
    for name in scores_by_seed[0]:
        scores = pd.concat([seed[name] for seed in scores_by_seed], axis=1).dropna().sort_index()
        if len(keys := scores.index.tolist()):
            folds = [run_ids.get(key, [""])[0] for key in keys]
            intervals[name] = compute_mean_interval(
                scores.to_numpy().T, [groups[key] for key in keys], folds
            )
    return intervals


def _clip_bound(bound: float, minimum: float) -> float:
    return float(np.clip(bound, minimum, 1))


def _quote_paper(config: GridConfig, dataset: Dataset, row: Row) -> Record:
    if not row.plan or not (scores := published.get_quoted_scores(row.plan)):
        return {}
    song_counts = {name: len(tracks) for name, tracks in dataset.tracks.items()}
    departures = published.list_departures(config, row.plan, song_counts)
    record: Record = {f"{name} quoted": score for name, score in scores.items()}
    return record | {"not_comparable": "; ".join(departures)}


def _build_notes(
    config: GridConfig, dataset: Dataset, rows: Sequence[Row], records: Sequence[Record]
) -> list[str]:
    notes = []
    if dataset.synthetic:
        notes.append("The data are synthetic: these figures say nothing about real music.")
    if config.score_on == "validation":
        notes.append("Scored on validation songs, which also chose the epoch and the threshold.")
    if config.folds:
        notes.append(f"Only these folds ran: {', '.join(map(str, config.folds))}.")
    kinds = sorted({row.plan.runs[0].spec.name for row in rows if row.plan})
    notes.append(f"Features: {', '.join(kinds)}. Each figure is a mean over songs.")
    notes.append(describe_opening_silence(config.opening_silence_s))
    coverages = {record.get("interval_covers") for record in records}
    if SONGS_AND_TRAINING in coverages:
        notes.append(f"± is the standard deviation over {len(set(config.seeds))} seeds.")
        notes.append(
            "Brackets hold 95% t intervals that cover the test songs, grouped by artist, and the "
            "variance of training. Differences are paired by song and by seed."
        )
    if SONGS_ONLY in coverages:
        notes.append(SONGS_ONLY_NOTE)
    leak_counts: dict[str, int] = {}
    for row_plan in filter(None, (row.plan for row in rows)):
        title = get_corpus_title(row_plan.corpus)
        leak_counts[title] = max(row_plan.leak_count, leak_counts.get(title, 0))
    leak_counts.pop(VALIDATION_SET, None)  # a single model has no test songs
    if counts := ", ".join(f"{name} {count}" for name, count in leak_counts.items()):
        notes.append(
            "LEAKS ALLOWED, as in the paper. Copies of test songs that train or validate: "
            f"{counts}."
            if config.allow_leaks
            else f"Copies of test songs removed from training and validation: {counts}."
        )
    exclusions = [
        f"{report['title']} {len(report['left_out'])} of {report['annotated']}"
        for report in dataset.reports.values()
        if report["left_out"]
    ]
    if exclusions:
        notes.append(f"Songs left out (data_check.json says why): {', '.join(exclusions)}.")
    if "not_comparable" in records[0]:
        notes.append(
            "Quoted figures are from Table 2 of Wang, Smith and Hung (2022), not measured."
        )
    departures = filter(None, (record.get("not_comparable") for record in records))
    if reasons := dict.fromkeys(reason for text in departures for reason in text.split("; ")):
        notes.append(f"Not comparable where marked: {'; '.join(reasons)}.")
    return notes + [row.failure for row in rows if row.failure]
