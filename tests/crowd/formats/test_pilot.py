"""The pilot. Counts are from the paper's Tables 2 and 3; agreement was computed independently."""

import pytest

EXPECTED_BY_SONG = {  # listeners, answers, Equation 1, the variant in the authors' code
    "All You Need Is Love": (61, 452, 0.688, 0.713),
    "Help!": (53, 275, 0.736, 0.752),
    "Here, There And Everywhere": (53, 264, 0.624, 0.656),
    "Strawberry Fields Forever": (59, 477, 0.699, 0.726),
    "Smoke Machines": (58, 376, 0.711, 0.729),
    "You Done Me Wrong": (61, 405, 0.715, 0.728),
    "Black or White": (61, 502, 0.735, 0.765),
    "Out in the Cold": (58, 369, 0.693, 0.720),
}


@pytest.fixture(scope="module")
def analysis(pilot_directory, run_crowd, tmp_path_factory):
    directory = tmp_path_factory.mktemp("pilot")
    assert run_crowd("ingest", pilot_directory, "--out", directory, "--json")["new"] == 4574
    assert run_crowd("ingest", pilot_directory, "--out", directory, "--json")["new"] == 0
    return run_crowd("analyze", directory, "--json", "--no-mlflow", "--figures", 0)


def test_analyze_on_pilot_reproduces_counts_and_agreement(analysis):
    keys = ("annotators", "annotations", "agreement", "agreement_authors")
    for title, expected in EXPECTED_BY_SONG.items():
        assert [analysis["songs"][title][key] for key in keys] == pytest.approx(expected, abs=0.002)


def test_analyze_on_pilot_reproduces_authors_table_3(analysis):
    songs = [analysis["songs"][title] for title in EXPECTED_BY_SONG]
    assert [song["complete_authors"] for song in songs] == [6, 8, 8, 7, 13, 12, 14, 13]
    expected_percent = [28.53, 30.69, 29.93, 27.25, 25.31, 23.35, 24.6, 23.7]
    assert [100 * song["coverage_authors"] for song in songs] == pytest.approx(
        expected_percent, abs=0.1
    )


def test_analyze_on_pilot_reports_invalid_listeners_as_unavailable(analysis):
    keys = ("accepted", "musicians", "rejected", "invalid", "annotations")
    actual = [[batch[key] for key in keys] for batch in analysis["batches"].values()]
    assert actual == [[61, 17, 11, None, 1468], [61, 14, 41, None, 1652]]


def test_analyze_on_pilot_gives_documented_f_measures(analysis):
    methods = analysis["methods"]
    assert methods["musicians"]["f"] == pytest.approx(0.675, abs=0.04)  # the published values
    assert methods["others"]["f"] == pytest.approx(0.536, abs=0.04)
    expected = {
        "musicians": (0.711, 0.593, 0.814),
        "others": (0.554, 0.469, 0.649),
        "paper": (0.621, 0.515, 0.728),
        "tuned": (0.716, 0.605, 0.813),
        "weighted": (0.776, 0.669, 0.875),
        "weighted - tuned": (0.061, 0.034, 0.081),
    }
    for name, values in expected.items():
        actual = [methods[name][key] for key in ("f", "low", "high")]
        assert actual == pytest.approx(values, abs=0.001), name
