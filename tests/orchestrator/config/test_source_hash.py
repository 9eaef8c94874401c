"""The source hash of plug-in networks."""

from orchestrator.config.source_hash import hash_source


def test_hash_source_after_edit_changes_for_code_but_not_for_comments(tmp_path, monkeypatch):
    (package := tmp_path / "lab_net").mkdir()
    (package / "__init__.py").write_text("def build():\n    from .layers import WIDTH\n")
    monkeypatch.syspath_prepend(tmp_path)

    def compute_hash(text):
        (package / "layers.py").write_text(text)
        hash_source.cache_clear()
        return hash_source("lab_net")

    assert (
        compute_hash("WIDTH = 1")
        == compute_hash('"""Sizes."""\nWIDTH=1  # px')
        != compute_hash("WIDTH = 2")
    )
