"""The owner's page and `musfa crowd status`, for three tasks with two listeners each."""

import pytest
from playwright.sync_api import expect

from crowd.web.server import derive_owner_password


@pytest.fixture
def study(study, set_listeners_per_clip):
    return set_listeners_per_clip(study, 2)


@pytest.fixture
def listeners(study, make_listener):
    """One listener in each state, by the name of that state."""
    names = ("departed", "accepted", "rejected", "working", "screening", "failed")
    listeners = {name: make_listener(name) for name in names}
    listeners["departed"].start_task()
    study.connection.execute("UPDATE visits SET active_at = active_at - 1801")
    listeners["accepted"].start_task().finish_task()
    listeners["rejected"].start_task().finish_task(careful=False)
    for name in ("screening", "failed"):
        listeners[name].post_step("visit", link=listeners[name].link, consent=True)
    for attempt in (0, 1):
        listeners["failed"].post_step("screening", attempt=attempt, counts=[0, 0])
    working = listeners["working"].start_task()
    for _ in range(3):
        working.post_step("answer", clip=working.state["clip"], time_s=None)
    return listeners


def test_status_with_listeners_in_each_state_counts_them_against_plan(study, listeners, run_crowd):
    status = run_crowd("status", study.directory, "--json")
    counts = {"planned": 6, "finished": 2, "rejected": 1, "active": 1, "remaining": 4}
    assert status["progress"] == {
        "assignments": counts,
        "batches": {"main": counts},
        "songs": dict.fromkeys(["007", "=Sum <b>", "Été 1999"], counts),
        "rewards_usd": {"planned": 7.2, "spent": 2.4, "left": 4.8},
    }
    assert status["listeners"] == {"accepted": 1, "rejected": 1, "invalid": 2}
    assert {row["pseudonym"]: row["step"] for row in status["active"]} == {
        listeners["working"].pseudonym: "clip 4 of 10",
        listeners["screening"].pseudonym: "hearing check",
    }
    expected_pseudonyms = {listeners[name].pseudonym for name in ("departed", "rejected", "failed")}
    assert {row["pseudonym"] for row in status["left_out"]} == expected_pseudonyms
    text = run_crowd("status", study.directory)
    for expected in (
        "2 of 6 finished.\n",
        "$2.40 spent and $4.80 left",
        "clip 4 of 10",
        "Été 1999",
    ):
        assert expected in text


def test_status_with_two_batches_counts_each_batch_and_song_separately(
    study, make_listener, run_crowd
):
    study.connection.execute("UPDATE clips SET batch = 'other' WHERE task = 0")
    study.connection.execute("DELETE FROM clips WHERE task = 0 AND song = '007'")
    make_listener("ann").start_task().finish_task()
    progress = run_crowd("status", study.directory, "--json")["progress"]
    rows = progress["batches"] | progress["songs"]
    actual = {name: (row["finished"], row["planned"]) for name, row in rows.items()}
    assert actual == {
        "main": (0, 4),
        "other": (1, 2),
        "007": (0, 4),
        "=Sum <b>": (1, 6),
        "Été 1999": (1, 6),
    }


def test_progress_endpoint_without_html_in_accept_returns_json(study, client, run_crowd):
    expected = run_crowd("status", study.directory, "--json")
    client.auth = ("owner", derive_owner_password(study))
    assert client.get("/owner/progress").json() == expected
    assert client.get("/owner/progress.json", headers={"Accept": "text/html"}).json() == expected


def test_progress_page_in_browser_shows_status(study, listeners, open_page, expect_section):
    credentials = {"username": "owner", "password": derive_owner_password(study)}
    for device in ("phone", "desktop"):
        page = open_page(device, http_credentials=credentials)
        page.goto("/owner/progress")
        expect_section(page, "progress")
        for text in (
            "2 of 6 assignments",
            "$2.40 spent and $4.80 left",
            "=Sum <b>",
            "clip 4 of 10",
        ):
            expect(page.locator("main")).to_contain_text(text)
        expect(page.get_by_role("listitem")).to_contain_text(listeners["rejected"].pseudonym)
