from fastapi.testclient import TestClient

from crowd.storage.study import Study
from crowd.web.rate_limit import RateLimiter
from crowd.web.server import create_app


def test_try_acquire_at_limit_returns_wait_until_oldest_event_expires():
    times_s = iter([0, 600, 1000, 3599, 3600, 3601])
    limiter = RateLimiter(2, lambda: next(times_s))
    assert [limiter.try_acquire("192.0.2.1") for _ in range(6)] == [0, 0, 2600, 1, 0, 599]


def test_try_acquire_with_ipv6_counts_each_network_once():
    limiter = RateLimiter(1, lambda: 0)
    addresses = ["2001:db8::1", "2001:db8::2", "2001:db8:0:1::1"]
    addresses += ["::ffff:192.0.2.1", "::ffff:192.0.2.2", "192.0.2.2"]
    assert [limiter.try_acquire(address) for address in addresses] == [0, 3600, 0, 0, 0, 3600]


def test_open_session_above_limit_is_refused_while_open_sessions_continue(study, make_listener):
    with TestClient(create_app(Study(study.directory), sessions_per_hour=2)) as client:
        first, second, third = (make_listener(name, client=client) for name in "abc")
        for listener in (first, second, first):
            listener.start_task()
        response = third.send_request("visit", {"link": third.link, "consent": True})
        assert response.status_code == 429 and int(response.headers["Retry-After"]) > 0
        assert first.finish_task()["step"] == "done"
        assert (
            first.send_request("visit", {"link": first.link | {"session": "2"}}).status_code == 429
        )
    assert len(study.read_snapshot().listeners) == 2
