"""`musfa ui` in a real browser."""

import re
import shutil

import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.orchestrator.integration.processes import (
    find_free_port,
)

pytestmark = pytest.mark.cluster


@pytest.mark.skipif(not shutil.which("chromium"), reason="there is no chromium on PATH")
def test_ui_for_finished_grid_shows_and_compares_its_rows(
    processes, musfa, long_grid_options, reference_out
):
    port = find_free_port()
    server = processes.start_process(
        "musfa", "ui", "--out", reference_out, "--port", port, "--no-browser"
    )
    url_match = processes.wait_until(
        lambda: re.search(r"tiny: (\S+)\n", server.log_path.read_text()), server
    )
    stdout = musfa("grid", *long_grid_options, "--out", reference_out).stdout
    comparison_url = re.search(r"http://\S+compare-runs\S+", stdout)[0].replace(":5000", f":{port}")
    accuracy = pd.read_csv(reference_out / "tiny/table.csv")["ACC"][0]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 2400, "height": 1200})
        page.goto(url_match[1])
        for column in ("HR.5F", "ACC", "CHR.5F", "CF1"):
            header = page.get_by_role("columnheader").get_by_text(column, exact=True)
            expect(header).to_be_visible(timeout=90_000)
        expect(page.get_by_text("Harmonix / excerpts (synthetic)")).to_be_visible()
        page.goto(comparison_url)
        expect(page.get_by_text("Comparing 3 Runs").first).to_be_visible(timeout=90_000)
        expect(page.get_by_text(f"{accuracy:.3f}".rstrip("0")).first).to_be_attached()
