"""Bring what an older format says about a model up to date."""

from typing import Any

# The version that added each option. An older model was trained with it off.
_SIDECAR_OPTIONS = {"depth_tint": 2, "robust_input": 3, "early_depth": 3, "depth_extremes": 4}
_ADDED_IN = {
    "sidecar_dinov2s": _SIDECAR_OPTIONS,
    "sidecar_mnv3": _SIDECAR_OPTIONS,
    "sidecar_sam2": {"depth_extremes": 4},
}


def migrate(description: dict[str, Any], version: int) -> dict[str, Any]:
    """Take a saved model's config, or a run's identity or origin. Each names the architecture and its options."""
    options, added_in = description.get("options"), _ADDED_IN.get(str(description.get("architecture")))
    if added_in and type(options) is dict:
        return description | {"options": options | {name: False for name, added in added_in.items() if version < added}}
    return description
