"""The Makefile's choice of interpreter, the pinned versions, and syntax for Python 3.12."""

import ast
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import grimp
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]
PACKAGES = ("data_adapters", "models", "crowd", "orchestrator", "experiments")


def write_script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


@pytest.fixture
def plan_install(tmp_path):
    """Run `make --dry-run install` in `tmp_path`, with only `tmp_path/bin` on PATH."""
    for name in ("Makefile", ".python-version", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/cat").symlink_to(shutil.which("cat"))

    def run_make(*arguments):
        return subprocess.run(
            [shutil.which("make"), "--dry-run", "install", *arguments],
            cwd=tmp_path,
            env={"PATH": str(tmp_path / "bin")},
            capture_output=True,
            text=True,
        )

    return run_make


def test_make_with_working_python_314_uses_it(tmp_path, plan_install):
    write_script(tmp_path / "bin/python3.14", f'exec "{sys.executable}" "$@"')
    assert "python3.14 -m venv" in plan_install().stdout


def test_make_with_failing_shim_installs_and_uses_uv(tmp_path, plan_install):
    write_script(tmp_path / "bin/python3.14", "exit 127")
    commands = plan_install().stdout
    assert f'--target "{tmp_path}/.uv" uv' in commands
    assert ".uv/bin/uv venv --seed --python 3.14 .venv" in commands


def test_make_with_uv_on_path_does_not_install_uv(tmp_path, plan_install):
    write_script(tmp_path / "bin/uv", "exit 0")
    commands = plan_install().stdout
    assert " uv venv " in commands and "--target" not in commands


def test_make_with_python_variable_uses_it_or_rejects_it(plan_install):
    assert f"{sys.executable} -m venv" in plan_install(f"PYTHON={sys.executable}").stdout
    result = plan_install("PYTHON=missing")
    assert result.returncode and "PYTHON=missing is not Python 3.14" in result.stderr


def test_make_with_existing_venv_replaces_it_only_for_another_version(tmp_path, plan_install):
    write_script(tmp_path / ".venv/bin/python", f'exec "{sys.executable}" "$@"')
    (tmp_path / ".venv/installed").touch()
    assert "Nothing to be done" in plan_install().stdout
    (tmp_path / ".python-version").write_text("3.99\n")
    commands = plan_install().stdout
    assert "Replacing .venv" in commands and "--editable" in commands


def test_constraints_pin_every_dependency_within_its_range(read_file):
    project = tomllib.loads(read_file("pyproject.toml"))["project"]
    lines = [line for line in read_file("constraints.txt").splitlines() if not line.startswith("#")]
    pins = {canonicalize_name(name): pin for name, pin in (line.split("==") for line in lines)}
    for text in project["dependencies"] + project["optional-dependencies"]["dev"]:
        requirement = Requirement(text)
        assert pins[canonicalize_name(requirement.name)] in requirement.specifier, text


def test_gpu_benchmark_imports_parse_as_python_312():
    graph = grimp.build_graph(*PACKAGES, cache_dir=None)
    modules = {
        *graph.find_descendants("experiments.benchmarks.gpu"),
        "experiments.benchmarks.__main__",
    }
    for module in tuple(modules):
        modules |= graph.find_upstream_modules(module)
    assert any(module.startswith("data_adapters.") for module in modules)
    modules |= graph.find_descendants("models")  # networks are imported by name
    stems = [ROOT.joinpath(*module.split(".")) for module in modules]
    paths = {stem.with_suffix(".py") for stem in stems if not stem.is_dir()}
    paths |= {
        path
        for stem in stems
        for directory in (stem, *stem.parents)
        for path in directory.glob("__init__.py")
    }
    for path in paths:
        ast.parse(path.read_bytes(), str(path), feature_version=(3, 12))
    # An unquoted forward reference parses, but raises NameError before Python 3.14.
    options = ["--isolated", "--no-cache", "--target-version=py312", "--select=F821"]
    result = subprocess.run(
        [sys.executable, "-m", "ruff", "check", *options, *paths], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout
