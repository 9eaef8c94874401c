"""Content hashes for run ids and cache keys."""

import json
from hashlib import sha256


def compute_digest(*parts: object) -> str:
    """Return 20 hexadecimal digits of the SHA-256 of `parts`, serialized as JSON or by `repr`."""
    return sha256(json.dumps(parts, sort_keys=True, default=repr).encode()).hexdigest()[:20]
