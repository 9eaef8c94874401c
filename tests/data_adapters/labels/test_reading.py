import datetime
import json
import os
import zipfile
from itertools import pairwise

import openpyxl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from data_adapters.annotation import Annotation, Section
from data_adapters.errors import InputError
from data_adapters.files.text import MAX_LABEL_FILE_BYTES
from data_adapters.labels.reading import find_label_files, read_annotations

ROWS = [(0, 12.5, "intro"), (12.5, 83.5, "verse"), (83.5, 100.25, "chorus")]
EXPECTED = Annotation.from_sections(Section(*row) for row in ROWS)
LAB = "0\t12.5\tintro\n12.5\t83.5\tverse\n83.5\t100.25\tchorus\n"
CSV = LAB.replace("\t", ",")
POINTS = "0 intro\n12.5 verse\n83.5 chorus\n100.25 end\n"
CLOCK_POINTS = "0:00 intro\n0:12.5 verse\n1:23.5 chorus\n1:40.25 end\n"
STARTS_S, ENDS_S, LABELS = zip(*ROWS, strict=True)

FAST_SETTINGS = settings(
    derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture]
)

EQUIVALENT_FILES = {
    "tabs": LAB,
    "spaces": LAB.replace("\t", "   "),
    "double tab": LAB.replace("5\tin", "5\t\tin"),
    "tabs and spaces": LAB.replace("\t", " \t").replace("0 \t", "0 "),
    "commas": CSV,
    "commas and spaces": LAB.replace("\t", ", "),
    "semicolons and decimal commas": LAB.replace("\t", ";").replace(".", ","),
    "spaces and decimal commas": LAB.replace("\t", " ").replace(".", ","),
    "quoted decimal commas": '"0","12,5",intro\n"12,5","83,5",verse\n"83,5","100,25",chorus',
    "header": "Start Time (s),End Time (s),Label\n" + CSV,
    "unknown header": "Alku,Loppu,Osa\n" + CSV,
    "title, header and empty rows": "Start of album 2,,\n,,\n\nstart,end,label\n" + CSV + ",,\n",
    "title alone": "From Me To You\n\n" + LAB,
    "columns in another order": "id;name;end;start\n1;intro;12.5;0\n2;verse;83.5;12.5\n"
    "3;chorus;100.25;83.5",
    "notes over two lines": 'start,end,label,notes\n0,12.5,intro,"a\nb"\n' + CSV.split("\n", 1)[1],
    "total": "start,end,label\n" + CSV + "Total,100.25,\n",
    "byte-order mark and CRLF": "\ufeff" + LAB.replace("\n", "\r\n"),
    "CR": LAB.replace("\n", "\r"),
    "minutes": "0:00 0:12.5 intro\n0:12.5 1:23.5 verse\n00:01:23,5 1:40.25 chorus",
    "spellings": '0 12.5 INTRÓ\n12.5 83.5 "Verse" 1 (quiet)\n83.5 100.25 2nd Chorus',
    "out of order": "".join(reversed(LAB.splitlines(True))),
    "points": POINTS,
    "points out of order": "".join(reversed(POINTS.splitlines(True))),
    "two ends": POINTS + "104 end\n",
    "final silence as end marker": POINTS.replace("end", "Silence"),
    "end row among intervals": LAB + "100.25\tend\n",
    "Audacity points": "0\t0\tintro\n\\\t100.0\t900.0\n12.5\t12.5\tverse\n83.5\t83.5\tchorus\n"
    "100.25\t100.25\tend",
    "Audacity frequencies": LAB.replace("\n", "\n\\\t-1.0\t-1.0\n"),
    "Sonic Visualiser instants": POINTS.replace(" ", ","),
    "Sonic Visualiser values": "0,1,intro\n12.5,2,verse\n83.5,3,chorus\n100.25,1,end",
    "Sonic Visualiser regions": "0,1,12.5,intro\n12.5,2,71,verse\n83.5,3,16.75,chorus",
    "Sonic Visualiser header": "TIME,VALUE,DURATION,LABEL\n0,1,12.5,intro\n12.5,2,71,verse\n"
    "83.5,3,16.75,chorus",
    "durations": "0 12.5 intro\n12.5 71 verse\n83.5 16.75 chorus",
    "zero length": "0 0 silence\n" + LAB + "12.5 12.5 bridge\n",
    "zero length among points": "0 silence\n" + POINTS,
    "rounding": "0 12.504 intro\n12.5 83.47 verse\n83.5 100.25 chorus",
    "negative duration from rounding": LAB + "100.25 100.235 silence\n",
    "doubled end": LAB.replace("100.25", "100.205") + "100.205 100.25 silence\n",
    "repeated row": LAB + "12.5 83.5 verse\n",
    "named minutes": "from (min),to (min),label\n0:00,0:12.5,intro\n0:12.5,1:23.5,verse\n"
    "1:23.5,1:40.25,chorus",
    "commented header": "# start duration label\n0 12.5 intro\n12.5 71 verse\n83.5 16.75 chorus",
    "unknown end heading": "start,Loppu,label\n" + CSV,
    "range column": "Time;Part\n0:00-0:12.5;intro\n0:12.5-1:23.5;verse\n1:23.5-1:40.25;chorus",
    "range among points": "[0:00] intro\n[0:12.5] verse\n1:23.5 - 1:40.25 chorus",
    "notes without a header": CSV.replace("verse", "verse,like the chorus"),
    "letters beside functions": "start,end,label,name\n0,12.5,A,intro\n12.5,83.5,B,verse\n"
    "83.5,100.25,C,chorus",
    "Audacity point among regions": LAB.replace("12.5\t83.5", "12.5\t12.5"),
    "Audacity note inside a region": LAB + "20\t20\tcough\n",
    "Billboard": "# title: a\n\n0\tA, intro, | C |\n6\t| G |\n12.5\tB, verse, | C |, (voice\n"
    "83.5\tC, chorus, | F |\n90\t| G |, voice)\n100.25\tend",
    "SALAMI": "0\tA, a, Intro\n6\ta'\n12.5\tB, b, Verse, (vocal\n50\tb\n"
    + "83.5\tC, c, Chorus, vocal)\n100.25\tEnd",
    "JSON rows": json.dumps(ROWS),
    "JSON points and duration": json.dumps(
        {"duration": 100.25, "sections": [{"time": row[0], "labels": [row[2]]} for row in ROWS]}
    ),
    "MIREX": json.dumps([{"id": "a.wav", "result": [[row[:2], row[2]] for row in ROWS]}]),
    "JAMS hierarchy": json.dumps(
        {
            "annotations": [
                {
                    "namespace": "multi_segment",
                    "data": [
                        {"time": a, "duration": b - a, "value": {"label": label, "level": level}}
                        for level, rows in enumerate([ROWS, [(0, 3, "a"), (3, 100.25, "b")]])
                        for a, b, label in rows
                    ],
                }
            ]
        }
    ),
    "numbered list": "1. Intro 0:00\n2. Verse 1 0:12.5\n3. Chorus 1:23.5\n4. End 1:40.25",
    "title like a header": "Time After Time\n" + LAB.replace("\t", " "),
    "units in a header with spaces": "Start time (ms) End time (ms) Label\n0 12500 intro\n"
    "12500 83500 verse\n83500 100250 chorus",
    "named milliseconds": "start_ms,end_ms,label\n0,12500,intro\n12500,83500,verse\n"
    "83500,100250,chorus",
    "title with a number above clock times": "99 Luftballons\n120 BPM\n4/4\n" + CLOCK_POINTS,
    "title with a number above intervals": "7 Rings\n" + LAB,
    "title with a number in the middle": "Song 2 by Blur\n" + LAB,
    "title with class words": "Verse and chorus labels, take 2\n" + LAB,
    "title with a comma above decimal commas": "By Ann, 2024\n" + LAB.replace(".", ","),
    "title of column names": "From Start To End\n" + LAB.replace("\t", " "),
    "title of column names above tabs": "In The End\n" + LAB,
    "comments with column names": "# start of my labels\n" + POINTS + "# start of the notes",
    "bullets": "- 0:00 intro\n\u2022 0:12.5 verse\n* **1:23.5** chorus\n- 1:40.25 end",
    "times joined to labels": "[00:00.00]intro\n0:12.5-verse\n(1:23.5)chorus\n1:40.25 end",
    "dot leaders": "intro.....0:00\nverse....0:12.5\nchorus...1:23.5\nend....1:40.25",
    "minutes with letters": "0m00s intro\n0m12.5s verse\n1m23.5s chorus\n1m40.25s end",
    "full-width colons": CLOCK_POINTS.replace(":", "\uff1a"),
    "Markdown": "|start|end|label|\n|---|---|---|\n"
    + "".join(f"|{a}|{b}|{c}|\n" for a, b, c in ROWS),
    "German header": "Beginn;Dauer;Teil\n0;12,5;intro\n12,5;71;verse\n83,5;16,75;chorus",
    "ELAN header": "Begin Time - ss.msec,End Time - ss.msec,Annotation\n" + CSV,
    "offset as start": "offset,duration,label\n0,12.5,intro\n12.5,71,verse\n83.5,16.75,chorus",
    "song duration column": "start,end,label,song_duration\n" + CSV.replace("\n", ",100.25\n"),
    "audio format column": "start,end,label,format\n" + CSV.replace("\n", ",m4a\n"),
    "unit column": "start,end,label,unit\n" + CSV.replace("\n", ",s\n"),
    "words before times under a header": "Section Start End\nIntro 0 12.5\nVerse 1 12.5 83.5\n"
    "Last chorus 83.5 100.25",
    "end of the last section": POINTS.replace("end", "End of chorus"),
    "JSON chapters": json.dumps(
        {"chapters": [{"start_time": a, "end_time": b, "title": label} for a, b, label in ROWS]}
    ),
    "JSON under data": json.dumps({"data": {"segments": ROWS}}),
    "JSON boundaries": json.dumps({"boundaries": [0, 12.5, 83.5, 100.25], "labels": LABELS}),
    "JSON intervals": json.dumps({"intervals": [row[:2] for row in ROWS], "labels": LABELS}),
    "JSON columns": json.dumps({"start": STARTS_S, "end": ENDS_S, "label": LABELS}),
}

INVALID_FILES = {
    "milliseconds": ("0 12500 intro\n12500 83500 verse", "line 2.*milliseconds or samples"),
    "samples": ("0,intro\n551250,verse\n3682350,end", "line 3.*milliseconds or samples"),
    "named samples": ("start (samples),label\n0,intro\n9,end", "line 1.*in samples"),
    "no end": ("0 intro\n12.5 verse", "line 2.*has no end"),
    "negative duration": (LAB + "120 101 outro", "line 4.*before it starts"),
    "overlap": (LAB + "20 30 solo", "line 4.*overlaps the one"),
    "negative": ("-4 12 intro", "line 1.*from 0"),
    "infinite": ("0 1e999 intro", "line 1.*from 0"),
    "mistyped first row": ("O.0 intro\n12.5 verse\n20 end", "line 1.*'O.0' is not a time"),
    "spreadsheet error": ("#REF!,12.5,intro\n12.5,20,verse", "line 1.*not a time"),
    "missing end time": (LAB + "100.25 outro", "line 4.*'outro' is not a time"),
    "comma as delimiter and decimal separator": (
        "0,0,12,5,intro\n12,5,83,5,verse",
        "line 1.*decimal points",
    ),
    "ambiguous commas under a header": (
        "start,end,label\n0,0,12,5,intro",
        "line 2.*decimal points",
    ),
    "several songs": ("file,start,end,label\na,0,9,intro\nb,0,9,verse", "2 songs"),
    "cp1252 encoding": ("0 9 intro\n9 12 refrão".encode("cp1252"), "line 2.*UTF-8"),
    "too many rows": ("\n" * 200_000 + LAB, "limit of 200,000 rows"),
    "huge end before the last row": ("0 9 intro\n9 3e8 verse\n20 30 outro", "line 2.*too large"),
    "huge time with a unit": ("start_s,end_s,label\n0,1e9,intro", "line 2.*too large"),
    "cue list": ("00:00:00 intro\n00:11:20 verse\n00:41:05 end", "line 1.*h:mm:ss.*mm:ss:ff"),
    "timecode": ("In,Out,Name\n01:00:00:00,01:00:09:12,intro", "line 2.*timecode"),
    "bars and beats": ("1.1.1\tintro\n9.1.1\tverse", "line 1.*bars and beats"),
    "named bars": ("bar,section\n1,intro\n9,end", "line 1.*in bar"),
    "unknown unit": ("start (beats*4),label\n1,intro\n9,end", "line 1.*in beats"),
    "minutes and seconds columns": ("min,sec,label\n0,0,intro\n1,20,end", "line 1.*both be the"),
    "unknown time heading": ("start,Kesto,label\n12,30,verse", "line 1.*ends, durations"),
    "unknown header over one row": ("Alku,Kesto,Osa\n12,30,verse", "end or a duration"),
    "end and duration disagree": ("start,end,length,label\n10,30,30,verse", "line 2.*two ends"),
    "two label columns": ("start,end,Ann,Bob\n0,9,intro,verse", "'Ann' and 'Bob'"),
    "point inside a region": (LAB + "20\t20\tchorus", "line 4.*inside the section"),
    "row for each bar": ("".join(f"{2 * i} verse\n" for i in range(40)), "grid of beats"),
    "TextGrid": ('File type = "ooTextFile"\n0\n9', "Praat TextGrid"),
    "Sonic Visualiser layer": ('<?xml version="1.0"?>\n<sv></sv>', "Sonic Visualiser"),
    "JSON in milliseconds": ('{"unit": "ms", "segments": [[0, 900, "intro"]]}', '"unit"'),
    "unit in unknown headings": (
        "Alku (min),Loppu (min),Osa\n0,1,intro\n1,3,verse",
        "line 1.*in min",
    ),
    "unit in one heading": ("start_ms,end,label\n0,1200,intro", "seconds or in ms"),
    "point for a colon": ("start (mm:ss),label\n0,intro\n0.43,end", "line 3.*colon"),
    "unknown heading over bars": ("Tahti;Osa\n1;intro\n9;end", "seconds or in bars"),
    "title or section": ("7 Rings\n" + POINTS, "line 1.*a title or a section"),
    "lengths without starts": ("Intro 0:12\nVerse 0:32\nChorus 0:26", "line 3.*starts or lengths"),
    "bar counts": ("8 intro\n16 verse\n8 chorus", "line 3.*starts or lengths"),
    "bar ranges": ("Intro: bars 1-9\nVerse: bars 9-25", "line 2.*unit other than seconds"),
    "minutes in each row": ("0 min intro\n1.5 min verse\n3 min end", "unit other than seconds"),
    "minutes in a unit column": ("start,end,unit,label\n0,1.5,min,intro", "line 2.*in min"),
    "point among colons": ("0:00 intro\n0:44 verse\n1.10 chorus\n2:00 end", "line 3.*colon"),
    "fractions of a day": ("0,intro\n0.000139,verse\n0.000509,end", "fractions of a day"),
    "thousands separators": ("time_ms;label\n0;intro\n12.500;verse\n83.500;end", "thousands"),
    "JSON inner boundaries": ('{"boundaries": [9, 20], "labels": ["a", "b"]}', "unknown schema"),
    "empty": ("", "no section found"),
}


@pytest.mark.parametrize("case", EQUIVALENT_FILES)
def test_read_annotations_with_format_variation_returns_same_annotation(write_file, case):
    assert read_annotations(write_file("song.TXT", EQUIVALENT_FILES[case])) == (EXPECTED,)


@pytest.mark.parametrize("case", INVALID_FILES)
def test_read_annotations_with_invalid_file_raises_with_location(write_file, case):
    text, message = INVALID_FILES[case]
    with pytest.raises(InputError, match=r"song\.csv.*" + message):
        read_annotations(write_file("song.csv", text))


@pytest.mark.parametrize("identifiers", ["A B A'", "1 2 1", "silence a b", "Section_A Section_B Z"])
@pytest.mark.parametrize("delimiter", "\t,")
def test_read_annotations_with_identifier_labels_returns_boundaries_only(
    write_file, identifiers, delimiter
):
    rows = zip(ROWS, identifiers.split(), strict=True)
    path = write_file(
        "a.lab",
        "\n".join(
            delimiter.join([str(start_s), str(end_s), label]) for (start_s, end_s, _), label in rows
        ),
    )
    assert read_annotations(path) == (Annotation.from_boundaries(EXPECTED.boundaries_s),)


def test_read_annotations_with_mappings_overrides_built_in_rules(write_file):
    path = write_file("a.lab", "0 12.5 A\n12.5 83.5 COUPLÉT\n83.5 100.25 outro")
    assert read_annotations(path, {"a": "intro", "Couplet": "verse", "outro": "chorus"}) == (
        EXPECTED,
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0 9 verse\n9 30 End", ["verse", "outro"]),
        ("0 1 start\n1 9 verse\n9 30 end", ["silence", "verse", "silence"]),
        ("start (h:mm:ss),label\n0:00:00,intro\n0:00:09,verse\n0:00:30,end", ["intro", "verse"]),
    ],
)
def test_read_annotations_with_end_label_keeps_all_labelled_time(write_file, text, expected):
    (annotation,) = read_annotations(write_file("a.lab", text))
    assert ([s.label for s in annotation.sections], annotation.span) == (expected, (0, 30))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "0:44 chorus start\n1:10 chorus end\n1:38 Chorus\n2:06 End of chorus",
            ((44, 70, "chorus"), (98, 126, "chorus")),
        ),
        ("0,1,13,verse", ((0, 13, "verse"),)),
        ("Alku,Loppu,Osa\n0,13,verse", ((0, 13, "verse"),)),
        ("start,end,label\n44,end,verse", ((44, 200, "verse"),)),
        ("0:00 Break 8 bars\n0:16 Verse 16 bars", ((0, 16, "inst"), (16, 200, "verse"))),
        ("0 16 Break 8 bars\n16 48 Verse 16 bars", ((0, 16, "inst"), (16, 48, "verse"))),
    ],
)
def test_read_annotations_with_few_rows_returns_stated_sections(write_file, text, expected):
    assert read_annotations(write_file("a.txt", text), end_s=200)[0].sections == expected


def test_read_annotations_with_stated_hours_accepts_long_sections(write_file):
    path = write_file("a.csv", "start (h:mm:ss),label\n0:00:00,intro\n1:11:20,end")
    assert read_annotations(path)[0].sections == ((0, 4280, "intro"),)


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("RM-P001.CHORUS.TXT", '0\t900\t"intro"\n900\t3000\t"nothing"\t(-1)', "inst"),
        ("0001_song.txt", "0.0 intro\n9.0 gtr\n30.0 end\n", "inst"),
        ("textfile1_functions.txt", "0.0\tIntro\n9.0\tHead\n30.0\tEnd", "inst"),
        ("song.txt", "0.0 intro\n9.0 gtr\n30.0 end\n", None),
    ],
)
def test_read_annotations_with_unknown_word_uses_inst_only_for_published_corpora(
    write_file, name, text, expected
):
    (annotation,) = read_annotations(write_file(name, text))
    assert annotation.boundaries_s == (0, 9, 30)
    assert {s.start_s: s.label for s in annotation.sections}.get(9) == expected


def test_read_annotations_with_times_only_returns_boundaries(write_file):
    (annotation,) = read_annotations(write_file("a.txt", "0\n12,5\n83,5\n100,25\n"))
    assert annotation == Annotation.from_boundaries(EXPECTED.boundaries_s)


def test_read_annotations_with_gaps_excludes_them_from_boundary_spans(write_file):
    (annotation,) = read_annotations(write_file("a.lab", "3 10 verse\n10 20 B\n50 60 chorus"))
    assert annotation.sections == ((3, 10, "verse"), (50, 60, "chorus"))
    assert annotation.boundaries_s == (3, 10, 20, 50, 60)
    assert annotation.boundary_spans == ((3, 20), (50, 60))


def test_read_annotations_with_end_s_closes_last_section(write_file):
    path = write_file("a.txt", POINTS.removesuffix("100.25 end\n"))
    assert read_annotations(path, end_s=100.25) == (EXPECTED,)


def test_read_annotations_with_all_in_one_json_maps_start_and_end_to_silence(write_file):
    rows = [(0, 0.5, "start"), (0.5, 9, "break"), (9, 11, "end")]
    segments = [dict(zip(("start", "end", "label"), row, strict=True)) for row in rows]
    (annotation,) = read_annotations(
        write_file("a.json", json.dumps({"bpm": 90, "segments": segments}))
    )
    assert annotation.sections == ((0, 0.5, "silence"), (0.5, 9, "inst"), (9, 11, "silence"))


@pytest.mark.parametrize("text", ["{", "3", '[["a"]]', '{"segments": [{"start": 0}]}', "[" * 9999])
def test_read_annotations_with_unknown_json_schema_raises(write_file, text):
    with pytest.raises(InputError, match=r"a\.json"):
        read_annotations(write_file("a.json", text))


def test_read_annotations_with_jams_returns_each_annotator_of_one_namespace(write_file):
    def build_jams_annotation(namespace, *boundaries_s):
        data = [
            {"time": start_s, "duration": end_s - start_s, "value": "A"}
            for start_s, end_s in pairwise(boundaries_s)
        ]
        return {"namespace": namespace, "data": data}

    upper = "segment_salami_upper"
    jams_annotations = [
        build_jams_annotation("segment_salami_lower", 0, 1, 9),
        build_jams_annotation(upper, 0, 4, 9),
        build_jams_annotation(upper, 0, 5, 9),
    ]
    actual = read_annotations(write_file("a.jams", json.dumps({"annotations": jams_annotations})))
    assert actual == tuple(Annotation.from_boundaries([0, middle_s, 9]) for middle_s in (4, 5))


def save_workbook(path, *rows):
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    workbook.save(path)
    return path


def test_read_annotations_with_workbook_parses_time_cells_and_rejects_hours(tmp_path):
    time_cell = datetime.time(0, 1, 23, 500_000)
    rows = [
        ["My labels"],
        [],
        ["Start", "End", "Section"],
        *ROWS[:2],
        (time_cell, 100.25, "Chorus"),
    ]
    assert read_annotations(save_workbook(tmp_path / "a.xlsx", *rows)) == (EXPECTED,)
    with pytest.raises(InputError, match=r"line 1.*hours and minutes"):
        read_annotations(save_workbook(tmp_path / "b.xlsx", (0, datetime.time(1, 23), "intro")))


def test_read_annotations_with_xml_entities_or_oversized_sheet_raises(tmp_path):
    with zipfile.ZipFile(save_workbook(tmp_path / "a.xlsx", *ROWS)) as workbook:
        members = {name: workbook.read(name) for name in workbook.namelist()}
    sheet = "xl/worksheets/sheet1.xml"
    entity = b'<!DOCTYPE a [<!ENTITY e "intro">]>' + members[sheet]
    for content, message in (
        (entity, "not a valid workbook"),
        (b" " * MAX_LABEL_FILE_BYTES, "limit"),
    ):
        with zipfile.ZipFile(tmp_path / "b.xlsx", "w", zipfile.ZIP_DEFLATED) as workbook:
            for name, member in (members | {sheet: content}).items():
                workbook.writestr(name, member)
        with pytest.raises(InputError, match=message):
            read_annotations(tmp_path / "b.xlsx")


@pytest.mark.parametrize("name", ["a.lab", "a.jams"])
def test_read_annotations_above_size_limit_raises(write_file, name):
    os.truncate(path := write_file(name, LAB), MAX_LABEL_FILE_BYTES + 1)
    with pytest.raises(InputError, match="limit of 20 MB"):
        read_annotations(path)


def test_find_label_files_with_several_files_per_song_selects_one_or_raises(write_file, tmp_path):
    expected = {"one/01": write_file("one/01.LAB", LAB), "two/01": write_file("two/01.csv", CSV)}
    expected["Café"] = write_file("Cafe\u0301.lab", LAB)
    for name in ("one/._01.lab", "README.txt", "one/01.mp3", "__MACOSX/x.lab"):
        write_file(name)
    write_file("one/01.txt", "la la la")
    write_file("two/01.lab", LAB)
    assert find_label_files(tmp_path) == expected
    write_file("two/01.lab", LAB.replace("verse", "bridge"))
    with pytest.raises(InputError, match="different labels"):
        find_label_files(tmp_path)


TEXT_FRAGMENTS = st.sampled_from(
    [*'\t,; \n\n"#\\', "0", "1.5", "20", "1:05", "verse", "end", "start", "file"]
)


@settings(FAST_SETTINGS, max_examples=300)
@given(st.lists(TEXT_FRAGMENTS, max_size=30).map("".join))
def test_read_annotations_with_arbitrary_text_returns_sorted_sections_or_raises(write_file, text):
    try:
        (annotation,) = read_annotations(write_file("a.txt", text))
    except InputError as error:
        assert "a.txt" in str(error)
    else:
        assert all(first < second for first, second in pairwise(annotation.boundaries_s))
        assert all(first.end_s <= second.start_s for first, second in pairwise(annotation.sections))
