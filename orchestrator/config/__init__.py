"""The config schema, its YAML files, and the identity of a configured run."""
