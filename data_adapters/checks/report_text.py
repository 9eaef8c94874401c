"""Plain-text formatting of the data check's report."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from textwrap import fill
from typing import Any

from data_adapters.checks.corpus import NO_RECORDING
from data_adapters.corpora.registry import CORPORA

_HEADINGS_BY_FIELD = {"ignored": "ignored", "warnings": "warning", "left_out": "EXCLUDED"}


def format_report(report: Mapping[str, Any]) -> str:
    """Format the result of `check_data_root`: details per corpus, then a summary table."""
    datasets = report["datasets"]
    lines = [line for item in datasets.items() for line in _format_corpus_report(*item)]
    lines += [f"{name}: cannot be read: {error}" for name, error in report["unreadable"].items()]
    lines += ["", f"{'corpus':16}{'annotated':>10}{'usable':>8}{'hours':>8}{'paper':>8}"]
    for name, dataset in datasets.items():
        counts = f"{dataset['annotated']:10}{dataset['usable']:8}"
        lines.append(f"{name:16}{counts}{dataset['hours']:8.1f}{dataset['paper'] or '':8}".rstrip())
    return "\n".join(lines)


def _format_corpus_report(name: str, report: Mapping[str, Any]) -> Iterator[str]:
    yield (
        f"{name}: {report['annotated']} annotated ({report['annotated_hours']:.1f} h), "
        f"{report['usable']} usable ({report['hours']:.1f} h)"
    )
    if report["kinds"]:
        yield _format_list("labels", [f"{count} {kind}" for kind, count in report["kinds"].items()])
    if tails_s := report["unlabelled_tails_s"]:
        longest_id = max(tails_s, key=tails_s.get)
        detail = f"{len(tails_s)} songs, by up to {tails_s[longest_id]:.0f} s ({longest_id})"
        yield _format_list("partial labels that end before the recording", [detail])
    for heading, items in (*_group_spellings(report), *_group_check_findings(report).items()):
        yield _format_list(heading, items)
    if name in CORPORA and (not report["usable"] or NO_RECORDING in report["left_out"].values()):
        yield _format_list("to complete it", [CORPORA[name].setup_instructions])
    yield ""


def _group_spellings(report: Mapping[str, Any]) -> list[tuple[str, list[str]]]:
    groups = defaultdict(list)
    for entry in report["spellings"]:
        heading = "no class"
        if entry["class"]:
            heading = f"{entry['class']} ({report['class_share'][entry['class']]:.1%})"
        if entry["by_default"]:
            heading += ", by default (no known keyword)"
        groups[heading].append(f"{entry['spelling']!r} {entry['count']}")
    return sorted(groups.items())


def _group_check_findings(report: Mapping[str, Any]) -> dict[str, list[str]]:
    """Group the track ids of repairs, duplicates, warnings and exclusions under headings."""
    groups = defaultdict(list)
    for track_id, repairs in report["repairs"].items():
        for kind, _, location in (repair.partition(": ") for repair in repairs):
            groups[f"repair, {kind}"].append(f"{track_id} ({location})" if location else track_id)
    for track_ids in report["repeats"]:
        groups["listed more than once"].append(" = ".join(track_ids))
    for other_corpus, track_ids in report["shared"].items():
        groups[f"{len(track_ids)} also in {other_corpus}"] = track_ids
    for field, heading in _HEADINGS_BY_FIELD.items():
        for track_id, reason in report[field].items():
            groups[f"{heading}, {reason}"].append(track_id)
    return groups


def _format_list(heading: str, items: Sequence[str]) -> str:
    return fill(
        f"{heading}: {', '.join(items)}",
        100,
        initial_indent="  ",
        subsequent_indent="      ",
        break_on_hyphens=False,
        break_long_words=False,
    )
