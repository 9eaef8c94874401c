"""The canonical serialization of configs."""

from dataclasses import dataclass, field

from orchestrator.config.identity import serialize_non_defaults


def test_serialize_non_defaults_with_nested_default_uses_parent_field_default():
    @dataclass(frozen=True)
    class Inner:
        width: int = 1
        depth: int = 1

    @dataclass(frozen=True)
    class Outer:
        inner: Inner = Inner(width=2)
        weights: dict = field(default_factory=lambda: {"a": 1, "b": 2})

    assert serialize_non_defaults(Outer(), Outer()) == {}
    assert serialize_non_defaults(Outer(Inner(), {"a": 1}), Outer()) == {
        "inner.width": 1,
        "weights": {"a": 1},
    }
