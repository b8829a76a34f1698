"""How the keys in the checkpoints of RD3D's authors map to ours."""

import re

from torch import Tensor

_RENAMES = (
    (r"^resnet\.(conv1|bn1)\.", r"backbone.0.\1."),
    (r"^resnet\.layer(\d)\.", r"backbone.\1.layer\1."),
    (r"^(backbone\..*(?:bn\d|downsample\.1))\.", r"\1.norm."),
    (r"^unet\.reductions(\d)\.reduce\.", r"reductions.\1."),
    (r"^unet\.output_s\.", ""),
    (r"^out\.(\d)\.conv_bn\.(\d)\.", lambda m: f"head.{2 * int(m[1]) + int(m[2])}."),
    (r"^out\.2\.", "head.4."),
    (r"^conv_downsample(\d)_(\d)\.", lambda m: f"back_projections.{m[1]}.{int(m[2]) - 1}."),
    (r"^conv_upsample(\d)\.", lambda m: f"decoder.{int(m[1]) - 1}.upsampled."),
    (r"^conv_cat(\d)\.", lambda m: f"decoder.{int(m[1]) - 1}.mix."),
    (r"^se(\d)\.", r"decoder.\1.attention."),
    (r"^downt(\d)\.", lambda m: f"decoder.{4 - int(m[1])}.reduce_time."),
    (r"\.conv_bn\.0\.", ".0."),
    (r"\.conv_bn\.1\.", ".1.norm."),
)
# The authors' network builds these blocks and never runs them.
_UNUSED = "unet.reductione"


def from_authors(state: dict[str, Tensor]) -> dict[str, Tensor]:
    """Return a state dict of the authors' network under our names."""
    state = {key.removeprefix("module."): value for key, value in state.items()}
    return {_rename(key): value for key, value in state.items() if not key.startswith(_UNUSED)}


def _rename(key: str) -> str:
    for pattern, replacement in _RENAMES:
        key = re.sub(pattern, replacement, key)  # type: ignore[arg-type]
    return key
