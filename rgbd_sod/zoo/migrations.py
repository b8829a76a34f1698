"""Bring what an older format says about a model up to date."""

from typing import Any

# The version that added each sidecar option. An older sidecar was trained with it off.
_SIDECAR_OPTIONS = {"depth_tint": 2, "robust_input": 3, "early_depth": 3}


def migrate(description: dict[str, Any], version: int) -> dict[str, Any]:
    """Take a saved model's config or a run's identity. Each names the architecture and its options."""
    options = description.get("options")
    if description.get("architecture") in ("sidecar_dinov2s", "sidecar_mnv3") and type(options) is dict:
        return description | {
            "options": options | {name: False for name, added in _SIDECAR_OPTIONS.items() if version < added}
        }
    return description
