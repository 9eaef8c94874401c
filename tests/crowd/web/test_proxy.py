"""infra/crowd/Caddyfile in Caddy, on loopback and with Caddy's internal certificate authority."""

import json
import shutil
import socket
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest

from crowd.web.server import derive_owner_password

CADDYFILE_PATH = Path(__file__).parents[3] / "infra/crowd/Caddyfile"
CADDY_PATH = shutil.which("caddy")
pytestmark = pytest.mark.skipif(not CADDY_PATH, reason="no caddy on PATH")


class Proxy:
    """A Caddy process. The name `localhost` makes it contact no certificate authority."""

    def __init__(self, directory, upstream_port):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.root_certificate_path = directory / "caddy/pki/authorities/local/root.crt"
        environment = dict.fromkeys(("HOME", "XDG_DATA_HOME", "XDG_CONFIG_HOME"), str(directory))
        environment |= {"CROWD_SITE": f"localhost:{self.port}", "CROWD_PORT": str(upstream_port)}
        command = [CADDY_PATH, "adapt", "--config", CADDYFILE_PATH]
        config = json.loads(subprocess.check_output(command, env=environment))
        # These changes keep Caddy off other interfaces, fixed ports and the system's trust store.
        config["admin"] = {"disabled": True}
        config["apps"]["pki"] = {"certificate_authorities": {"local": {"install_trust": False}}}
        (server,) = config["apps"]["http"]["servers"].values()
        server["listen"] = [f"127.0.0.1:{self.port}"]
        server["automatic_https"] = {"disable_redirects": True}
        config["logging"]["logs"]["default"]["level"] = "DEBUG"  # logs each upstream attempt
        (config_path := directory / "config.json").write_text(json.dumps(config))
        command = [CADDY_PATH, "run", "--config", config_path]
        self.process = subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True)

    def wait_for_log_line(self, text):
        for line in self.process.stderr:
            if text in line:
                return line
        pytest.fail(f"Caddy exited without logging {text!r}")

    def create_client(self, source_address="127.0.0.1"):
        context = ssl.create_default_context(cafile=self.root_certificate_path)
        transport = httpx.HTTPTransport(verify=context, local_address=source_address)
        return httpx.Client(
            base_url=f"https://localhost:{self.port}", transport=transport, timeout=60
        )


@pytest.fixture
def proxy(tmp_path, site_socket):
    proxy = Proxy(tmp_path, site_socket.getsockname()[1])
    with proxy.process:
        try:
            proxy.wait_for_log_line("added certificate to cache")
            yield proxy
        finally:
            proxy.process.kill()


def test_proxy_serves_task_and_owner_page_over_https(proxy, serve_site, study, make_listener):
    serve_site()
    with proxy.create_client() as client:
        headers = client.get("/").raise_for_status().headers
        assert headers["Strict-Transport-Security"] == "max-age=31536000"
        assert headers["Referrer-Policy"] == "no-referrer"
        listener = make_listener("ann", client=client).start_task()
        response = listener.send_request(f"clips/{listener.state['clip']}")
        assert (
            response.content
            == (study.directory / f"clips/{listener.state['clip']}.mp3").read_bytes()
        )
        assert listener.finish_task()["step"] == "done"
        assert client.get("/owner/progress").status_code == 401
        status = client.get("/owner/progress", auth=("owner", derive_owner_password(study))).json()
    assert status["progress"]["assignments"]["finished"] == 1


def test_rate_limit_behind_proxy_applies_to_each_client_address(proxy, serve_site):
    serve_site(sessions_per_hour=1)

    def open_session(worker, source_address, headers=None):
        body = {"link": {"platform": "web", "worker": worker, "session": "1"}, "consent": True}
        with proxy.create_client(source_address) as client:
            return client.post("/api/visit", json=body, headers=headers).status_code

    assert [open_session(f"w{host}", f"127.0.0.{host}") for host in (2, 3, 4)] == [200] * 3
    assert open_session("second", "127.0.0.2") == 429
    assert open_session("third", "127.0.0.2", {"X-Forwarded-For": "127.0.0.9"}) == 429


def test_proxy_while_server_is_down_retries_and_logs_no_worker_id(proxy, serve_site):
    with proxy.create_client() as client, ThreadPoolExecutor(1) as pool:
        response = pool.submit(client.get, "/?PROLIFIC_PID=WORKERID")
        assert "WORKERID" not in proxy.wait_for_log_line("connection refused")
        serve_site()
        assert "I agree to take part" in response.result().text
