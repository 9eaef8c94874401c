"""The HTML report, from stored files with known contents."""

import json
import shutil

import pytest
from playwright.sync_api import sync_playwright

from data_adapters.errors import InputError
from data_adapters.files.csv_output import format_csv
from orchestrator.reporting.report import compute_confusion_s, render_report
from orchestrator.reporting.stored import StoredResult

CHROMIUM_PATH = shutil.which("chromium")
MARKUP = '=<img src=x onerror="document.title=1">'
REFERENCE = [[0, 10, "build"], [10, 40, MARKUP], [40, 50, "unknown"]]


@pytest.fixture
def result(tmp_path):
    """Two systems on two songs. The classes, a system and an artist are the user's text."""
    (directory := tmp_path / "mine").mkdir()
    scores = {"old": {"c/a": 0.5, "c/b": 0.75}, MARKUP: {"c/a": 1.0, "c/b": 0.5}}
    lines = [
        ("c", system, song, accuracy, "user's", MARKUP, "Title")
        for system, songs in scores.items()
        for song, accuracy in songs.items()
    ]
    header = "test_set", "system", "song", "ACC", "data", "artist", "title"
    (directory / "songs.csv").write_text(format_csv(header, lines))
    estimates = {"c/a": [REFERENCE], "c/b": [[[0, 30, "build"], [30, 50, MARKUP]]]}
    sections = {
        "references": {"c/a": [REFERENCE], "c/b": [REFERENCE]},
        "rows": [{"test_set": "c", "system": name, "estimates": estimates} for name in scores],
    }
    (directory / "sections.json").write_text(json.dumps(sections))
    return StoredResult("mine", str(tmp_path))


def test_compute_confusion_with_two_seeds_averages_the_labelled_seconds():
    estimates = [[[0, 50, "build"]], [[0, 4, "build"], [4, 50, "drop"]]]
    assert compute_confusion_s({"a": [REFERENCE]}, {"a": estimates}) == {
        ("build", "build"): (10 + 4) / 2,
        ("build", "drop"): 6 / 2,
        (MARKUP, "build"): 30 / 2,
        (MARKUP, "drop"): 30 / 2,
    }


@pytest.mark.parametrize("options", [{"metric": "F"}, {"systems": ("old", "new")}])
def test_render_report_with_an_unknown_name_lists_the_choices(result, options):
    with pytest.raises(InputError, match=r"from (ACC|'old')"):
        render_report(result, **options)


@pytest.mark.skipif(not CHROMIUM_PATH, reason="no chromium on PATH")
def test_report_in_a_narrow_browser_shows_the_figures_and_the_users_text(result):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM_PATH)
        page = browser.new_page(viewport={"width": 360, "height": 700})
        page.set_content(render_report(result).decode())

        def read_texts(selector):
            return [text.strip() for text in page.locator(selector).all_text_contents()]

        assert not page.locator("img, script, link").count()
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        assert read_texts("#differences h3") == [f"c: {MARKUP} minus old"]
        assert read_texts("#differences td") == [
            *(f"c/b ({MARKUP}: Title)", "-.250"),
            *(f"c/a ({MARKUP}: Title)", "+.500"),
        ]
        # The first class is right for 30 + 10 of its 60 s. The last column is in minutes.
        assert read_texts(".matrix td")[:6] == ["67", "33", "1.0", "0", "100", "0.3"]
        assert read_texts("#worst .song b") == [".500", ".750", ".500", "1.000"]
        assert read_texts("#worst .track >> nth=0 >> i") == ["build", MARKUP, "unknown"]
