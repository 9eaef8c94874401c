"""What the networks share in taking a list of features.

A network processes the primary part of a list as it would process that part alone. Every other
part adds a term that is zero at first, so a trained model can be extended with further features.
"""

from torch import nn

from models.features.spec import FeaturePart, FeatureSpec, find_reference_index

# Attribute names of submodules, by which `models.networks.transfer` matches weights.
PRIMARY_MODULE, ADDED_MODULE = "primary", "added_features"


def split_parts(spec: FeatureSpec) -> tuple[FeaturePart, dict[str, FeaturePart]]:
    """Return the part that sets the frame rate of `spec`, and the others by module name.

    A module name follows from the part's features and not from its index, so that stored weights
    are matched with the same features in any other list.
    """
    parts = list(spec.parts)
    primary = parts.pop(find_reference_index([part.spec for part in parts]))
    return primary, {f"[{part.spec.name.replace('.', '_')}]": part for part in parts}


def initialize_to_zero[L: nn.Linear](layer: L) -> L:
    """Set the weight and the bias of `layer` to zero, and return it."""
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer
