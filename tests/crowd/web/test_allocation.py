"""A plan of three tasks with one listener each."""

import pytest

from crowd.analysis.status import summarize_status


@pytest.fixture
def study(study, set_listeners_per_clip):
    return set_listeners_per_clip(study, 1)


def open_session(listener, consent=False):
    return listener.post_step("visit", link=listener.link, consent=consent)


def expire_sessions(study):
    study.connection.execute("UPDATE visits SET active_at = active_at - 1801")


def test_arrival_with_all_assignments_taken_is_refused_and_active_listeners_finish(
    study, make_listener
):
    listeners = [make_listener(name).start_task() for name in "abc"]
    assert open_session(make_listener("late")) == {"step": "full", "reason": "reserved"}
    assert [listener.finish_task()["more"] for listener in listeners] == [False] * 3
    assert open_session(make_listener("late"), consent=True) == {
        "step": "full",
        "reason": "finished",
    }
    assert open_session(make_listener("a", session="2"))["step"] == "full"
    assert open_session(listeners[0])["step"] == "done"
    data = study.read_snapshot()
    assert (len(data.listeners), len(data.answers)) == (3, 30)


def test_sessions_without_passed_screening_reserve_nothing(make_listener):
    unscreened = [make_listener(f"u{index}") for index in range(5)]
    assert {open_session(listener, consent=True)["step"] for listener in unscreened} == {
        "screening"
    }
    assert {make_listener(name).start_task().state["step"] for name in "abc"} == {"task"}
    assert open_session(unscreened[0])["step"] == "full"


def test_listener_in_practice_keeps_assignment(make_listener):
    listener = make_listener("slow")
    open_session(listener, consent=True)
    listener.post_step("screening", attempt=0, counts=listener.get_tone_counts())
    assert [make_listener(name).start_task().state["step"] for name in "abc"] == [
        "task",
        "task",
        "full",
    ]
    assert listener.post_step("practice")["step"] == "task"


def test_expired_session_whose_task_was_reassigned_continues_only_with_answers(
    study, make_listener
):
    started, unstarted = (make_listener(name).start_task() for name in ("started", "unstarted"))
    started.post_step("answer", clip=started.state["clip"], time_s=None)
    expire_sessions(study)
    for name in "abc":
        assert make_listener(name).start_task().finish_task()["step"] == "done"
    assert open_session(unstarted)["step"] == "full"
    assert started.start_task().finish_task()["step"] == "done"
    progress = summarize_status(study.read_snapshot(), study.settings)["progress"]
    assert progress["rewards_usd"] == {"planned": 3.6, "spent": 4.8, "left": 0}


def test_assignments_without_sessions_count_towards_plan(study, make_listener):
    for name in "ab":
        make_listener(name).start_task().finish_task()
    study.connection.execute("DELETE FROM visits")  # as after `ingest`
    assert make_listener("c").start_task().finish_task()["step"] == "done"
    assert open_session(make_listener("d")) == {"step": "full", "reason": "finished"}


def test_site_when_full_shows_reason_and_admits_after_expiry(
    study, make_listener, open_page, expect_section
):
    for name in "abc":
        make_listener(name).start_task()
    page = open_page("phone")
    page.goto("/")
    expect_section(page, "check-again")
    assert page.inner_text("#full-title") == "This study is full"
    expire_sessions(study)
    page.tap("#check-again")
    expect_section(page, "consent")
