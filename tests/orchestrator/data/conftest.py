from tests.orchestrator.common.conftest import directory, running_server, server  # noqa: F401
