"""The source hash of a plug-in network."""

import ast
from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec, resolve_name
from pathlib import Path

from orchestrator.common.hashing import compute_digest


@cache
def hash_source(module: str) -> str:
    """Hash `module` and the modules of its top-level package that it imports, transitively.

    Comments, docstrings and formatting do not count.
    """
    package = module.partition(".")[0]
    sources: dict[str, str] = {}
    pending = [module]
    while pending:
        name = pending.pop()
        if name not in sources:
            sources[name], imports = _parse_module(name)
            pending += [other for other in imports if other.partition(".")[0] == package]
    return compute_digest({name: source for name, source in sources.items() if source})


def _parse_module(name: str) -> tuple[str, list[str]]:
    """Return a module's normalized source and imports; both are empty if `name` is no module."""
    top_level, *submodules = name.split(".")
    spec = find_spec(top_level)
    if spec is None:
        return "", []
    stems = [Path(directory, *submodules) for directory in spec.submodule_search_locations or ()]
    paths = [path for stem in stems for path in (stem / "__init__.py", stem.with_suffix(".py"))]
    if not stems and not submodules and spec.origin:
        paths = [Path(spec.origin)]
    path = next(filter(Path.is_file, paths), None)
    if path is None:
        return "", []
    tree = ast.parse(path.read_bytes())
    package = name if path.name == "__init__.py" else name.rpartition(".")[0]
    for node in ast.walk(tree):
        documented_types = ast.Module | ast.ClassDef | ast.FunctionDef
        if isinstance(node, documented_types) and ast.get_docstring(node) is not None:
            del node.body[0]
    return ast.unparse(tree), list(_iterate_imports(tree, package))


def _iterate_imports(tree: ast.AST, package: str) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), package)
            yield from (base, *(f"{base}.{alias.name}" for alias in node.names))
