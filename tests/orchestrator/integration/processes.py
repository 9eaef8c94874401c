"""Subprocess and port helpers for the integration tests."""

import os
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

BIN_DIRECTORY = Path(sys.executable).parent


def find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_port_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class ProcessManager:
    """Starts commands with their output in log files, and kills them with their descendants."""

    def __init__(self, directory):
        self.directory, self.started_processes = directory, []
        self.environment = os.environ | {"PATH": f"{BIN_DIRECTORY}{os.pathsep}{os.environ['PATH']}"}

    def start_process(self, *command, **variables):
        log_path = self.directory / f"{len(self.started_processes)}.log"
        with log_path.open("w") as file:
            process = psutil.Popen(
                list(map(str, command)),
                env=self.environment | variables,
                stdout=file,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        process.log_path = log_path
        self.started_processes.append(process)
        return process

    def wait_for_exit(self, process, status=0):
        assert process.wait(600) == status, process.log_path.read_text()
        return process.log_path.read_text()

    def run_command(self, *command, status=0, **variables):
        return self.wait_for_exit(self.start_process(*command, **variables), status)

    def kill_tree(self, process):
        with suppress(psutil.NoSuchProcess):
            for member in [process, *process.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    member.kill()
            process.wait()

    def kill_all(self):
        for process in self.started_processes:
            self.kill_tree(process)

    def wait_until(self, condition, while_alive=None, timeout_s=300):
        """Return the first truthy `condition()`. Fail if the process `while_alive` exits."""
        deadline_s = time.monotonic() + timeout_s
        while not (result := condition()):
            assert time.monotonic() < deadline_s, self.started_processes[-1].log_path.read_text()
            assert not while_alive or while_alive.poll() is None, while_alive.log_path.read_text()
            time.sleep(0.1)
        return result
