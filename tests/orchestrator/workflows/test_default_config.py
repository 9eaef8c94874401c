"""The config that a command uses without `--config`."""

from orchestrator.workflows.launch import resolve_launch


def test_resolve_launch_with_data_root_defaults_to_paper_config(monkeypatch):
    assert resolve_launch(None, [], None, "out")[0].config.name == "demo"
    monkeypatch.setenv("MUSFA_DATA", "corpora")
    experiment, options = resolve_launch(None, [], None, "out")
    assert (experiment.config.name, options.data) == ("paper", "corpora")
    assert resolve_launch("demo", [], None, "out")[1].data is None
