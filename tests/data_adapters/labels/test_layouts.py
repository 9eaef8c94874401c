"""Seeded property tests: a file in a random layout gives its annotation or an error."""

import json
import random
from contextlib import suppress
from itertools import accumulate, pairwise

from data_adapters.annotation import Annotation, Section
from data_adapters.errors import InputError
from data_adapters.labels.reading import read_annotations

SPELLINGS_BY_CLASS = {
    "intro": ["intro", "Intro section", "INTRO"],
    "verse": ["verse", "Verse 1", "Pre-Chorus", "verse B"],
    "chorus": ["chorus", "Hook", "Chorus 2", "2nd Refrain"],
    "bridge": ["bridge", "Middle 8"],
    "inst": ["inst", "Guitar solo"],
    "outro": ["outro", "Coda"],
}
HEADINGS_BY_ROLE = {
    "start": ["start", "Onset", "tmin", "Start Time", "from", "begin", "In"],
    "end": ["end", "Offset", "tmax", "End Time", "to", "stop", "Out"],
    "duration": ["duration", "Length", "dur"],
    "label": ["label", "Name", "function", "structure", "text", "Osa", "section type"],
}
# The unit in a heading, and the function that formats seconds in it.
TIME_FORMATS = [
    ("", "{:.2f}".format),
    (" (s)", "{:.3f}".format),
    ("", lambda time_s: f"{time_s // 60:.0f}:{time_s % 60:05.2f}"),
    ("", lambda time_s: f"00:{time_s // 60:02.0f}:{time_s % 60:06.3f}"),
    ("_ms", lambda time_s: f"{1000 * time_s:.0f}"),
    (" (min)", lambda time_s: f"{time_s / 60:.12f}"),
]
EXTRA_COLUMNS = {
    "": str,
    "segment": lambda index: str(index + 1),
    "#": "R{}".format,
    "confidence": lambda index: f"0.{index + 3}",
    "Type": lambda index: "Cue",
    "bar": lambda index: str(8 * index + 1),
    "notes": lambda index: "like the chorus" * (index % 2),
    "singer": lambda index: ["Ann", "Bob"][index % 2],
}
EXAMPLE_COUNT = 600


def draw_sections(rng, has_gaps, min_count=1):
    durations_s = [rng.randint(16, 160) / 4 for _ in range(rng.randint(min_count, 8))]
    boundaries_s = accumulate(durations_s, initial=rng.choice([0, 0, 2.5, 12]))
    sections = [
        Section(*span, rng.choice([*SPELLINGS_BY_CLASS])) for span in pairwise(boundaries_s)
    ]
    return [section for section in sections if not has_gaps or rng.random() < 0.6] or sections


def build_records(rng, sections, roles, format_time):
    """Return each section's cells by role, and an end row if no role states the ends."""
    records = [
        {
            "start": format_time(start_s),
            "end": format_time(end_s),
            "duration": format_time(end_s - start_s),
            "label": rng.choice(SPELLINGS_BY_CLASS[label]),
        }
        for start_s, end_s, label in sections
    ]
    if not {"end", "duration"} & set(roles):
        records.append({"start": records[-1]["end"], "label": rng.choice(["end", "End", "=END"])})
    return [[record[role] for role in roles] for record in records]


def join_rows(rng, rows, delimiters):
    delimiter, newline = rng.choice(delimiters), rng.choice(["\n", "\r\n", "\n\n"])
    text = newline.join(map(delimiter.join, rows))
    if delimiter in "\t;" and rng.random() < 0.3:
        text = text.replace(".", ",")
    return rng.choice(["", "", "My song\n", "# exported labels\n", "\ufeff"]) + text


def draw_file_with_header(rng):
    roles = ["start", "label", *rng.choice([[], ["end"], ["duration"], ["end", "duration"]])]
    sections = draw_sections(rng, has_gaps=len(roles) > 2 and rng.random() < 0.5)
    unit, format_time = rng.choice(TIME_FORMATS)
    header = [rng.choice(HEADINGS_BY_ROLE[role]) + unit * (role != "label") for role in roles]
    extras = rng.sample(sorted(EXTRA_COLUMNS), rng.randint(0, 2))
    rows = [header + extras] + [
        cells + [EXTRA_COLUMNS[name](index) for name in extras]
        for index, cells in enumerate(build_records(rng, sections, roles, format_time))
    ]
    order = rng.sample(range(len(rows[0])), len(rows[0]))
    header, *rows = [[row[index] for index in order] for row in rows]
    if rng.random() < 0.2:
        records = [dict(zip(header, row, strict=True)) for row in rows]
        return sections, json.dumps(rng.choice([records, {"segments": records}]))
    return sections, join_rows(rng, [header, *rows], ["\t", ",", ";", ", ", "|"])


def draw_file_without_header(rng):
    roles = rng.choice(
        [
            "start end label",
            "start label",
            "start duration label",
            "label start end",
            "label start",
            "start label end",
        ]
    ).split()
    # Without a header, only continuous sections tell durations from the ends of a .lab file.
    has_gaps = "end" in roles and rng.random() < 0.5
    sections = draw_sections(rng, has_gaps, min_count=3 if "duration" in roles else 1)
    rows = build_records(rng, sections, roles, rng.choice(TIME_FORMATS[:4])[1])
    if "start end" in " ".join(roles) and rng.random() < 0.4:
        index, dash = roles.index("start"), rng.choice([" - ", "-", "\u2013", " to ", " --> "])
        rows = [[*r[:index], dash.join(r[index : index + 2]), *r[index + 2 :]] for r in rows]
    elif roles[0] == "start" and len(rows) > 2 and rng.random() < 0.2:
        rows = [[str(number), *row] for number, row in enumerate(rows, 1)]
    return sections, join_rows(rng, rows, ["\t", ",", ";", ", ", " ", "   "])


def count_accepted_files(write_file, draw_file):
    accepted_count = 0
    for seed in range(EXAMPLE_COUNT):
        sections, text = draw_file(random.Random(seed))
        with suppress(InputError):
            actual = read_annotations(write_file("song.txt", text), end_s=float("inf"))
            assert actual == (Annotation.from_sections(sections),), text
            accepted_count += 1
    return accepted_count


def test_read_annotations_with_random_header_returns_same_annotation_or_raises(write_file):
    assert count_accepted_files(write_file, draw_file_with_header) > 0.95 * EXAMPLE_COUNT


def test_read_annotations_without_header_returns_same_annotation_or_raises(write_file):
    assert count_accepted_files(write_file, draw_file_without_header) > 0.95 * EXAMPLE_COUNT
