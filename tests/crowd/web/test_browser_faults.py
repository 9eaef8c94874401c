"""The site on a phone, with touch gestures and a slow or failing network."""

import pytest
from playwright.sync_api import expect

THUMB_WIDTH_PX = 22
PROLIFIC_PATH = "/?PROLIFIC_PID=ann&SESSION_ID=1"


@pytest.fixture
def task_page(open_page, make_listener, expect_section, play_to_end):
    """A phone with a controllable clock, on a first clip that has been played to its end."""
    make_listener("ann", "prolific").start_task()
    page = open_page("phone")
    page.clock.install()
    page.goto(PROLIFIC_PATH)
    expect_section(page, "task")
    play_to_end(page)
    return page


def locate_time(page, time_s, slider_id="boundary-slider"):
    slider = page.locator(f"#{slider_id}")
    slider.scroll_into_view_if_needed()
    box = slider.bounding_box()
    x = box["x"] + THUMB_WIDTH_PX / 2 + (box["width"] - THUMB_WIDTH_PX) * time_s / 20
    return x, box["y"] + box["height"] / 2


def tap_time(page, time_s):
    page.touchscreen.tap(*locate_time(page, time_s))


def swipe_from(page, start, distance_x, distance_y):
    session = page.context.new_cdp_session(page)
    for step in range(6):
        point = {"x": start[0] + distance_x * step / 5, "y": start[1] + distance_y * step / 5}
        event_type = "touchMove" if step else "touchStart"
        session.send("Input.dispatchTouchEvent", {"type": event_type, "touchPoints": [point]})
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})


def intercept_next_request(page, pattern, trigger):
    """Call `trigger`, and return the route of the request that it causes, which stays pending."""
    routes = []
    page.route(pattern, lambda route: routes.append(route), times=1)
    with page.expect_request(pattern):
        trigger()
    while not routes:
        page.evaluate("0")  # lets Playwright dispatch the route event
    return routes[0]


def read_marks(study):
    return study.read_snapshot().answers["time_s"].tolist()


def assert_displayed_mark(page, expected_s):
    expect(page.locator("#boundary-time")).to_have_text(f"{expected_s:.1f} s")
    assert float(page.input_value("#boundary-slider")) == pytest.approx(expected_s, abs=0.05)


def test_scroll_from_boundary_slider_keeps_mark_and_saved_state(task_page, study):
    page = task_page
    page.locator("summary").tap()
    tap_time(page, 14)
    start, scroll_y = locate_time(page, 5), page.evaluate("scrollY")
    swipe_from(page, start, 6, -100)
    page.wait_for_function("scrollBefore => scrollY > scrollBefore", arg=scroll_y)
    assert_displayed_mark(page, 14)
    page.locator("#answer-change").press("Space")
    expect(page.locator("#status")).to_have_text("Saved.")
    swipe_from(page, locate_time(page, 17), 0, 80)
    swipe_from(page, locate_time(page, 3, "playback-slider"), 0, 80)
    assert_displayed_mark(page, 14)
    expect(page.locator("#playback-time")).to_have_text("20.0 of 20 s")
    expect(page.locator("#next")).to_be_enabled()
    assert read_marks(study) == pytest.approx([14], abs=0.05)


def test_boundary_slider_with_scroll_sets_no_mark_and_with_drag_sets_one(task_page):
    page = task_page
    swipe_from(page, locate_time(page, 5), 0, 80)
    expect(page.locator("#boundary-time")).to_have_text("not chosen")
    expect(page.locator("#answer-change")).to_be_disabled()
    start = locate_time(page, 5)
    swipe_from(page, start, locate_time(page, 16)[0] - start[0], 5)
    assert_displayed_mark(page, 16)
    expect(page.locator("#answer-change")).to_be_enabled()


def test_taps_during_slow_save_change_neither_mark_nor_answer(task_page, study):
    page = task_page
    tap_time(page, 6)
    route = intercept_next_request(page, "**/api/answer", lambda: page.tap("#answer-change"))
    expect(page.locator("#status")).to_have_text("Saving…")
    tap_time(page, 15)
    page.tap("#answer-no-change", force=True)
    route.continue_()
    expect(page.locator("#status")).to_have_text("Saved.")
    assert_displayed_mark(page, 6)
    assert read_marks(study) == pytest.approx([6], abs=0.05)
    tap_time(page, 15)
    expect(page.locator("#next")).to_be_disabled()
    expect(page.locator("#status")).to_be_empty()


def test_save_after_timeout_offers_retry_and_ignores_late_request(task_page, study, expect_section):
    page = task_page
    tap_time(page, 6)
    route = intercept_next_request(page, "**/api/answer", lambda: page.tap("#answer-change"))
    page.clock.fast_forward(21_000)
    expect(page.locator("#status")).to_have_text("Not saved.")
    expect_section(page, "retry")
    tap_time(page, 15)
    expect(page.locator("#retry")).to_be_hidden()
    page.tap("#answer-change")
    expect(page.locator("#status")).to_have_text("Saved.")
    late_response = page.request.fetch(route.request)
    assert late_response.status == 409
    assert read_marks(study) == pytest.approx([15], abs=0.05)


def test_save_with_proxy_error_pages_shows_plain_message_and_retries(task_page, study):
    page = task_page
    tap_time(page, 6)
    for status, button_id in ((403, "answer-change"), (200, "retry"), (502, "retry")):
        route = intercept_next_request(page, "**/api/answer", page.locator(f"#{button_id}").tap)
        route.fulfill(status=status, content_type="text/html", body="<html>Proxy</html>")
        expect(page.locator("#error")).to_be_visible()
        expect(page.locator("#error")).to_contain_text("cannot be reached")
        expect(page.locator("#next")).to_be_disabled()
    page.tap("#retry")
    expect(page.locator("#status")).to_have_text("Saved.")
    assert read_marks(study) == pytest.approx([6], abs=0.05)


def test_next_on_slow_network_shows_loading_and_requests_clip_once(task_page, expect_section):
    page, clip_urls = task_page, []
    tap_time(page, 6)
    page.tap("#answer-change")
    page.on("request", lambda request: "/clips/" in request.url and clip_urls.append(request.url))
    route = intercept_next_request(page, "**/api/clips/*", lambda: page.tap("#next"))
    expect_section(page, "loading")
    page.tap("#next", force=True)
    tap_time(page, 15)
    assert_displayed_mark(page, 6)
    route.continue_()
    expect(page.locator("#clip-title")).to_have_text("Clip 2 of 10")
    expect(page.locator("#loading")).to_be_hidden()
    assert len(clip_urls) == 1


@pytest.mark.parametrize(
    "response",
    [None, {"content_type": "text/html"}, {"content_type": "audio/mpeg"}],
    ids=["no connection", "HTML page", "undecodable audio"],
)
def test_clip_that_fails_to_load_offers_retry(open_page, make_listener, play_to_end, response):
    make_listener("ann", "prolific").start_task()
    page = open_page("phone")
    route = intercept_next_request(page, "**/api/clips/*", lambda: page.goto(PROLIFIC_PATH))
    route.fulfill(body="<html>", **response) if response else route.abort()
    with page.expect_request("**/api/clips/*"):
        page.tap("#retry")
    expect(page.locator("#loading")).to_be_hidden()
    play_to_end(page)
    expect(page.locator("#error")).to_be_hidden()


def test_link_with_missing_participant_id_shows_plain_message(open_page, expect_section):
    page = open_page("phone")
    for query in ("PROLIFIC_PID=", "PROLIFIC_PID={{%PROLIFIC_PID%}}", "assignmentId=3X"):
        page.goto(f"/?{query}")
        expect(page.locator("#error-text")).to_contain_text("This link is incomplete")
        expect(page.locator("#retry")).to_be_hidden()
    expect_section(page, "error")
    page.goto("/?PROLIFIC_PID=ann&SESSION_ID={{%SESSION_ID%}}")
    expect_section(page, "consent")


def test_screening_shows_whether_each_sound_is_playing_or_finished(open_page, expect_section):
    page = open_page("phone")
    page.goto("/")
    page.tap("#give-consent")
    statuses = page.locator(".sound [role=status]")
    expect(statuses).to_have_text(["Not played yet"] * 2)
    sounds = page.locator(".sound audio")
    sounds.evaluate_all("sounds => sounds.forEach(sound => sound.loop = true)")
    page.get_by_role("button", name="Play sound 1").tap()
    expect(statuses).to_have_text(["Playing…", "Not played yet"])
    expect(page.locator("progress").first).not_to_have_attribute("value", "0")
    page.get_by_role("button", name="Play sound 2").tap()
    expect(statuses).to_have_text(["Stopped before the end", "Playing…"])
    expect(page.locator("#submit-screening")).to_be_disabled()
    expect_section(page, "sound-status-2")
    sounds.last.evaluate("sound => Object.assign(sound, {loop: false, playbackRate: 4})")
    expect(statuses.last).to_have_text("Finished")
    expect(page.locator("#submit-screening")).to_be_enabled()
