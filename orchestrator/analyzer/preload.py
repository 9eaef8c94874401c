"""Imported by the fork server alone, so that its workers start with these modules loaded."""

import gc
from importlib import import_module

MODULES = (
    "orchestrator.cli.main",  # each worker imports the main script again
    "orchestrator.analyzer.executors",
    "models.inference.model",
    "models.networks.vocal.network",
    "threadpoolctl",
)

# Imports create no garbage worth collecting, and a worker's collector would copy their pages.
gc.disable()
for name in MODULES:
    import_module(name)
gc.freeze()
gc.enable()
