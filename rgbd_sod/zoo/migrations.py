"""Bring what an older format says about a model up to date."""

from typing import Any


def migrate(description: dict[str, Any], version: int) -> dict[str, Any]:
    """Take a saved model's config or a run's identity. Each names the architecture and its options."""
    options = description.get("options")
    if version < 2 and description.get("architecture") in ("sidecar_dinov2s", "sidecar_mnv3") and type(options) is dict:
        return description | {"options": options | {"depth_tint": False}}
    return description
