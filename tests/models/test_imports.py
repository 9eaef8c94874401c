import subprocess
import sys


def list_imported_modules(code):
    code += "\nimport sys; print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", code], text=True).split())


def test_get_network_class_for_comparison_systems_defers_slow_imports():
    modules = list_imported_modules(
        "from models.networks.registry import get_network_class\n"
        "for name in ('scluster', 'dsf', 'cnn_chorus'): get_network_class(name)"
    )
    assert "models.networks.clustering.dsf" in modules
    assert not modules & {"librosa", "sklearn", "pytorch_metric_learning", "mir_eval"}


def test_trainer_and_networks_when_imported_load_no_orchestration_or_analysis_library():
    modules = list_imported_modules(
        "import models.training.trainer, models.networks.spectnt, "
        "models.networks.whole_song.network"
    )
    assert not modules & {"ray", "mlflow", "librosa", "mir_eval", "pydantic", "pandas"}
