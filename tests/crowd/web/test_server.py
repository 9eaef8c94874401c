import io
import json
import socket
import threading
import wave
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import pytest

from crowd.analysis.status import summarize_status
from crowd.web.server import derive_owner_password
from data_adapters.errors import InputError
from orchestrator.cli.crowd.collection import run_serve

SANDBOX_LINK = {"platform": "mturk", "submit_to": "https://workersandbox.mturk.com"}


def get_first_exclusion_reason(study):
    return summarize_status(study.read_snapshot(), study.settings)["left_out"][0]["reason"]


@pytest.mark.parametrize("path", ["/", "/static/site.js", "/api/clips/1"])
def test_response_on_any_path_has_security_headers(client, path):
    headers = client.get(path).headers
    assert headers["Content-Security-Policy"].startswith("default-src 'self';")
    assert (headers["Referrer-Policy"], headers["Cache-Control"]) == ("no-referrer", "no-store")


def test_open_session_without_consent_stores_nothing(study, make_listener):
    listener = make_listener("ann")
    assert listener.post_step("visit", link=listener.link) == {"step": "consent"}
    assert study.read_snapshot().listeners.empty


def test_screening_with_counts_measured_from_audio_passes(make_listener):
    listener = make_listener("ann")
    state = listener.post_step("visit", link=listener.link, consent=True)
    assert set(state) == {"token", "step", "attempt"}
    sounds = [listener.send_request(f"screening/{index}").content for index in (0, 1)]
    assert len(sounds[0]) == len(sounds[1])
    counts = []
    for sound in sounds:
        with wave.open(io.BytesIO(sound)) as file:
            slots = np.frombuffer(file.readframes(-1), "<i2").reshape(8, -1)
        counts.append(int((slots.std(axis=1) > 100).sum()))
    assert listener.post_step("screening", attempt=0, counts=counts)["step"] == "practice"


def test_screening_with_duplicate_submission_allows_two_attempts(study, make_listener):
    listener = make_listener("ann")
    listener.post_step("visit", link=listener.link, consent=True)
    for _ in range(2):
        assert listener.post_step("screening", attempt=0, counts=[0, 0])["attempt"] == 1
    assert listener.post_step("screening", attempt=1, counts=[0, 0])["step"] == "failed"
    correct_counts = listener.get_tone_counts()
    assert listener.post_step("screening", attempt=2, counts=correct_counts)["step"] == "failed"
    assert listener.post_step("practice")["step"] == "failed"
    assert get_first_exclusion_reason(study) == "failed the hearing screening"


def test_clip_responses_for_hidden_and_studied_clips_are_indistinguishable(make_listener):
    listener, signatures = make_listener("ann").start_task(), set()
    while listener.state["step"] == "task":
        response = listener.send_request(f"clips/{listener.state['clip']}").raise_for_status()
        signatures.add(
            (tuple(listener.state), tuple(response.headers.items()), response.content[:100])
        )
        listener.post_step("answer", clip=listener.state["clip"], time_s=None)
    assert len(signatures) == 1
    assert listener.finish_task() == {
        "token": listener.state["token"],
        "step": "done",
        "more": True,
    }


def test_repeated_sessions_assign_each_clip_once_and_one_survey(study, make_listener):
    make_listener("ann").start_task().finish_task()
    for session in "23":
        listener = make_listener("ann", session=session)
        assert listener.post_step("visit", link=listener.link)["step"] == "task"
        assert listener.finish_task(feedback="asked again")["more"] == (session == "2")
    assert make_listener("ann", session="4").start_task().state["step"] == "full"
    data = study.read_snapshot()
    assert sorted(data.answers["clip"]) == list(data.clips.index)
    assert "again" not in data.listeners["survey"].item()


def test_task_after_timeout_is_assigned_to_next_listener(study, make_listener):
    make_listener("gone").start_task()
    study.connection.execute("UPDATE visits SET active_at = active_at - 3600")
    for name in "abc":
        make_listener(name).start_task().finish_task()
    status = summarize_status(study.read_snapshot(), study.settings)
    assert status["accepted_per_clip"] == {"least": 1, "median": 1, "most": 1}


def test_api_with_invalid_requests_rejects_them_and_stores_nothing(client, study, make_listener):
    listener, other_listener = (make_listener(name).start_task() for name in ("ann", "bob"))
    clip, clips = listener.state["clip"], study.read_clips()
    later_clip = clips.index[clips["task"] == clips["task"][clip]].drop(clip)[0].item()
    for body, status in [
        ({"clip": clip, "time_s": 20.01}, 422),
        ({"clip": clip, "time_s": -1}, 422),
        ({"clip": clip, "time_s": "5"}, 422),
        ({"clip": clip}, 422),
        ({"clip": other_listener.state["clip"], "time_s": 5}, 403),
        ({"clip": 10**30, "time_s": 5}, 403),
        ({"clip": later_clip, "time_s": 5}, 409),
        ({"clip": clip, "time_s": 5, "more": "x" * 40_000}, 413),
    ]:
        assert listener.send_request("answer", body).status_code == status, body
    headers = {
        "Authorization": f"Bearer {listener.state['token']}",
        "Content-Type": "application/json",
    }
    nan_body = json.dumps({"clip": clip, "time_s": float("nan")})
    assert client.post("/api/answer", content=nan_body, headers=headers).status_code == 422
    assert client.post("/api/answer", content=iter([b"{}"]), headers=headers).status_code == 411
    assert listener.send_request(f"clips/{other_listener.state['clip']}").status_code == 403
    assert listener.send_request("survey", {"musician": True}).status_code == 409
    listener.state["token"] = "guessed"
    assert listener.send_request("answer", {"clip": clip, "time_s": 5}).status_code == 401
    assert study.read_snapshot().answers.empty


def test_submit_answer_changes_only_latest_answer(study, make_listener):
    listener = make_listener("ann").start_task()
    first_clip = listener.state["clip"]
    for time_s in (5, 5, 6):
        second_clip = listener.post_step("answer", clip=first_clip, time_s=time_s)["clip"]
    listener.post_step("answer", clip=second_clip, time_s=7)
    assert listener.send_request("answer", {"clip": first_clip, "time_s": 6}).status_code == 200
    assert listener.send_request("answer", {"clip": first_clip, "time_s": 8}).status_code == 409
    assert sorted(study.read_snapshot().answers["time_s"]) == [6, 7]


def test_completion_for_each_platform_returns_its_completion_parameters(study, make_listener):
    final_state = make_listener("A1", session="3X", **SANDBOX_LINK).start_task().finish_task()
    assert final_state["post"] == "https://workersandbox.mturk.com/mturk/externalSubmit"
    assert final_state["fields"]["assignmentId"] == "3X"
    prolific_listener = make_listener("5f", "prolific").start_task()
    assert "code" not in prolific_listener.state
    final_state = prolific_listener.finish_task()
    assert (
        final_state["go"]
        == f"https://app.prolific.com/submissions/complete?cc={final_state['code']}"
    )
    assert get_first_exclusion_reason(study) == "rehearsed in MTurk's sandbox"
    link = prolific_listener.link | SANDBOX_LINK | {"submit_to": "https://www.mturk.com.example"}
    assert prolific_listener.send_request("visit", {"link": link}).status_code == 422
    link = prolific_listener.link | {"batch": "other"}
    assert prolific_listener.send_request("visit", {"link": link}).status_code == 404


@pytest.mark.parametrize("path", ["/owner/progress", "/owner/answers.json"])
def test_owner_endpoint_requires_password_and_omits_worker_ids(client, study, make_listener, path):
    listener = make_listener("AWORKERID", **SANDBOX_LINK).start_task()
    listener.finish_task(careful=False)
    assert client.get(path).status_code == 401
    assert client.get(path, auth=("owner", listener.state["token"][:32])).status_code == 401
    text = client.get(path, auth=("owner", derive_owner_password(study))).raise_for_status().text
    assert listener.pseudonym in text and "AWORKERID" not in text


def test_server_killed_under_100_listeners_stores_each_answer_once(
    study, start_server, make_listener, set_listeners_per_clip
):
    set_listeners_per_clip(study, 34)
    url, server = start_server("--sessions-per-hour", "100")
    confirmed_keys, kill_point_reached, restarted = set(), threading.Event(), threading.Event()

    def run_listener(number):
        # One client per thread: threads that share an httpx pool can close each other's sockets.
        with httpx.Client(base_url=url, timeout=120, verify=False, trust_env=False) as http_client:
            listener = make_listener(f"w{number}", client=http_client)
            try:
                return answer_all_clips(listener)
            except httpx.TransportError:
                restarted.wait(120)
                return answer_all_clips(listener)

    def answer_all_clips(listener):
        listener.start_task()
        while listener.state["step"] == "task":
            key = listener.pseudonym, listener.state["clip"]
            assert key not in confirmed_keys, (
                "the server requested an answer that it had already confirmed"
            )
            for _ in range(2 if key[1] % 4 == 0 else 1):
                listener.post_step("answer", clip=key[1], time_s=key[1] / 2)
                confirmed_keys.add(key)
            if len(confirmed_keys) > 400:
                kill_point_reached.set()
        return listener.post_step("survey", musician=False)["step"]

    with ThreadPoolExecutor(100) as pool:
        final_steps = pool.map(run_listener, range(100))
        assert kill_point_reached.wait(120)
        server.kill()
        server.wait()
        assert len(study.read_snapshot().answers) < 1000
        start_server("--sessions-per-hour", "100")
        restarted.set()
        assert set(final_steps) == {"done"}
    data = study.read_snapshot()
    assert (len(data.listeners), len(data.answers)) == (100, 1000)
    assert data.answers["time_s"].eq(data.answers["clip"] / 2).all()
    assert set(data.answers["clip"].value_counts()) == {33, 34}


def test_page_after_edit_of_consent_file_shows_new_text(client, study):
    assert "You are invited" in client.get("/").text
    (study.directory / "consent.txt").write_text("Ethics approval <42>")
    assert "<p>Ethics approval &lt;42&gt;</p>" in client.get("/").text
    (study.directory / "consent.txt").unlink()
    response = client.get("/")
    assert response.status_code == 503 and str(study.directory) not in response.text


def test_serve_on_port_in_use_raises_before_printing_address(study, capsys):
    with (
        socket.create_server(("127.0.0.1", 0)) as other_server,
        pytest.raises(InputError, match="another --port"),
    ):
        run_serve(study.directory, port=other_server.getsockname()[1])
    assert capsys.readouterr() == ("", "")
