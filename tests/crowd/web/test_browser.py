"""A listener's whole path through the site, in headless Chromium."""

import json
import re
from urllib.parse import parse_qsl

import numpy as np
import pytest
from playwright.sync_api import expect

from crowd.analysis.pipeline import analyze_study

INITIALLY_DISABLED_IDS = (
    "playback-slider",
    "boundary-slider",
    "play-selection",
    "answer-change",
    "answer-no-change",
    "next",
)
MTURK_QUERY = "?assignmentId=3X&workerId=A1&hitId=H&turkSubmitTo=https://workersandbox.mturk.com"


def submit_screening(page, counts):
    for select, count in zip(page.locator("[name=count]").all(), counts, strict=True):
        select.select_option(str(count))
    page.get_by_role("button", name="Continue").click()


def test_site_on_desktop_with_keyboard_and_reload_stores_all_marks(
    open_page, study, make_listener, expect_section, play_to_end
):
    page = open_page("desktop")
    page.goto("/")
    expect_section(page, "consent")
    page.click("#give-consent")
    expect_section(page, "screening")
    listener = make_listener(page.evaluate("localStorage.listener"))
    submit_screening(page, [0, 0])
    expect(page.locator("#retry-notice")).to_be_visible()
    submit_screening(page, listener.get_tone_counts())
    expect_section(page, "instructions")
    page.click("#start-practice")
    expect_section(page, "task")
    assert all(page.is_disabled(f"#{name}") for name in INITIALLY_DISABLED_IDS)
    play_to_end(page)
    assert page.is_disabled("#answer-change") and page.is_disabled("#next")
    page.click(
        "#boundary-slider",
        position={"x": 0.6 * page.locator("#boundary-slider").bounding_box()["width"], "y": 20},
    )
    page.click("#play-selection")
    expect(page.locator("#playback-time")).to_have_text(re.compile(r"^1[45]\."))
    expect(page.locator("#play")).to_have_text("Play")
    page.click("#answer-change")
    expect(page.locator("#status")).to_contain_text("Yes")

    clips, marks_s = study.read_clips(), {}
    for number in range(1, 11):
        with page.expect_request("**/api/clips/*") as clip_request:
            page.reload() if number == 6 else page.locator("#next").press("Enter")
        clip = clips.loc[int(clip_request.value.url.rpartition("/")[2])]
        expect(page.locator("#clip-title")).to_have_text(f"Clip {number} of 10")
        assert all(page.is_disabled(f"#{name}") for name in INITIALLY_DISABLED_IDS)
        play_to_end(page)
        is_hidden = isinstance(clip["expected"], str)
        time_s = round(json.loads(clip["expected"])[0]) if is_hidden else 2 + number
        if number % 4 == 0 and not is_hidden:
            page.locator("#answer-no-change").press("Space")
        else:
            page.locator("#boundary-slider").press("Home")
            for key in ["Shift+ArrowRight"] * time_s + ["ArrowRight", "Tab", "Tab", "Space"]:
                page.keyboard.press(key)
            if not is_hidden:
                marks_s.setdefault(clip["song"], []).append(clip["start_s"] + time_s + 0.1)
        expect(page.locator("#next")).to_be_enabled()
        assert len(study.read_snapshot().answers) == number
        if number == 3:
            expect_section(page, "task")
    page.click("#next")
    expect_section(page, "survey")
    page.get_by_label("Yes", exact=True).check()
    page.get_by_role("button", name="Finish").click()
    expect_section(page, "done")
    page.dblclick("#next-task")
    expect(page.locator("#clip-title")).to_have_text("Clip 1 of 10")
    assert study.connection.execute("SELECT count(*) FROM visits").fetchone() == (2,)

    result = analyze_study(study.read_snapshot())
    assert result.batch_counts.loc["main", ["accepted", "musicians", "annotations"]].tolist() == [
        1,
        1,
        9,
    ]
    for title, expected_s in marks_s.items():
        actual_s = result.song_answers[title].mark_s
        assert sorted(actual_s[~np.isnan(actual_s)]) == pytest.approx(sorted(expected_s))


def test_site_on_phone_with_failed_request_completes_on_each_platform(
    open_page, study, make_listener, expect_section, play_to_end
):
    page = open_page("phone")
    page.goto("/?assignmentId=ASSIGNMENT_ID_NOT_AVAILABLE&hitId=H")
    expect_section(page, "preview")
    page.goto(f"/{MTURK_QUERY}")
    expect_section(page, "consent")
    page.tap("#give-consent")
    expect_section(page, "screening")
    listener = make_listener("A1", "mturk", "3X", submit_to="https://workersandbox.mturk.com")
    submit_screening(page, listener.get_tone_counts())
    expect_section(page, "instructions")
    listener.start_task()
    page.reload()
    expect_section(page, "task")
    play_to_end(page)
    page.tap("#boundary-slider", position={"x": 90, "y": 20})
    page.route("**/api/answer", lambda route: route.abort(), times=1)
    page.tap("#answer-change")
    expect(page.locator("#error")).to_contain_text("cannot be reached")
    assert page.is_disabled("#next")
    page.tap("#answer-change")
    expect(page.locator("#next")).to_be_enabled()
    assert study.read_snapshot().answers["time_s"].item() == pytest.approx(4.9, abs=0.3)
    page.tap("summary")
    expect_section(page, "task")
    while listener.start_task().state["step"] == "task":
        listener.post_step("answer", clip=listener.state["clip"], time_s=None)
    page.reload()
    expect_section(page, "survey")
    final_state = listener.finish_task()
    page.reload()
    expect_section(page, "done")
    page.route(final_state["post"], lambda route: route.fulfill(body="stubbed MTurk response"))
    with page.expect_request(final_state["post"]) as form_request:
        page.get_by_role("button", name="Submit the HIT").tap()
    assert dict(parse_qsl(form_request.value.post_data)) == final_state["fields"]

    final_state = make_listener("5f", "prolific", "9a").start_task().finish_task()
    page.goto("/?PROLIFIC_PID=5f&STUDY_ID=1&SESSION_ID=9a")
    expect_section(page, "prolific")
    expect(page.get_by_role("link")).to_have_attribute("href", final_state["go"])
    for session in ("b", "c", "d"):
        make_listener("5f", "prolific", session).start_task().finish_task()
    page.goto("/?PROLIFIC_PID=5f&SESSION_ID=d")
    expect_section(page, "full")
    study.connection.execute("UPDATE listeners SET screening = 'failed'")
    page.goto("/?PROLIFIC_PID=5f&SESSION_ID=9a")
    expect_section(page, "failed")
