"""How the keys in SAM 2.1's published file map to `Sam2`."""

import re

import torch
from torch import Tensor

_KEPT = r"vision_encoder\.backbone|prompt_encoder\.mask_embed|mask_decoder\.(transformer|upscale|output_hyp\w+\.0)"
_RENAMES = (
    (r"^vision_encoder\.backbone", "encoder"),
    (r"patch_embed\.projection", "patch_embed.proj"),
    (r"^(encoder.*)layer_norm", r"\1norm"),
    (r"^(encoder.*)proj_in", r"\1fc1"),
    (r"^(encoder.*)proj_out", r"\1fc2"),
    (r"^prompt_encoder\.mask_embed\.conv(\d)", lambda m: f"prompt.mask.{3 * int(m[1]) - 3}"),
    (r"^prompt_encoder\.mask_embed\.layer_norm(\d)", lambda m: f"prompt.mask.{3 * int(m[1]) - 2}"),
    (r"^mask_decoder(\.transformer)?", "decoder"),
    (r"output_hypernetworks_mlps\.0\.proj_in", "classifier.0"),
    (r"output_hypernetworks_mlps\.0\.layers\.0", "classifier.2"),
    (r"output_hypernetworks_mlps\.0\.proj_out", "classifier.4"),
    (r"^decoder\.layers", "decoder.blocks"),
    (r"self_attn", "among_tokens"),
    (r"(cross|final)_attn_token_to_image", "to_image"),
    (r"cross_attn_image_to_token", "to_tokens"),
    (r"\.([qkvo])_proj", lambda m: {"q": ".query", "k": ".key", "v": ".value", "o": ".out"}[m[1]]),
    (r"mlp\.proj_in", "mlp.0"),
    (r"mlp\.proj_out", "mlp.2"),
    (r"layer_norm(\d)", lambda m: f"norms.{int(m[1]) - 1}"),
    (r"layer_norm_final_attn", "norm"),
    (r"upscale_conv1", "to_eighth"),
    (r"upscale_conv2", "to_quarter"),
    (r"upscale_layer_norm", "eighth_norm"),
)


def from_sam2(state: dict[str, Tensor]) -> dict[str, Tensor]:
    """Return the tensors that a still image needs, under our names."""
    ours = {}
    for key, value in state.items():
        if re.match(_KEPT, key):
            for pattern, replacement in _RENAMES:
                key = re.sub(pattern, replacement, key)  # type: ignore[arg-type]
            ours[key] = value
    tokens = [state[f"mask_decoder.{name}.weight"] for name in ("obj_score_token", "iou_token", "mask_tokens")]
    ours["decoder.tokens"] = torch.cat(tokens)
    ours["prompt.frequencies"] = state["shared_image_embedding.positional_embedding"]
    ours["prompt.corners"] = state["prompt_encoder.point_embed.weight"][2:]
    ours["prompt.padding"] = state["prompt_encoder.not_a_point_embed.weight"]
    for level in range(4):
        weight, bias = (state[f"vision_encoder.neck.convs.{3 - level}.{part}"].double() for part in ("weight", "bias"))
        if level < 2:  # in float64, so that every machine rounds to the same float32
            after = state[f"mask_decoder.conv_s{level}.weight"].flatten(1).double()
            weight = (after @ weight.flatten(1))[..., None, None]
            bias = after @ bias + state[f"mask_decoder.conv_s{level}.bias"]
        if level == 2:
            bias = bias + state["no_memory_embedding"].flatten()
        ours[f"neck.{level}.weight"], ours[f"neck.{level}.bias"] = weight.float(), bias.float()
    return ours
