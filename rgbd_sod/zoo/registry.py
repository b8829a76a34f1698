"""The architectures, and building one from its options."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ..models.base import Origin, SaliencyModel, check_choice
from ..models.fga import network as fga
from ..models.rd3d import network as rd3d
from ..models.sidecar.network import Sidecar
from .backbones import create_backbone, full_name


@dataclass(frozen=True)
class Architecture:
    model: Callable[..., SaliencyModel]
    backbone: str
    options: Mapping[str, object] = field(default_factory=dict)
    variants: Mapping[str, Mapping[str, object]] = field(default_factory=dict)


ARCHITECTURES = {
    "fga_vgg16": Architecture(fga.FGA, "vgg16", variants=fga.VARIANTS),
    "rd3d_r50": Architecture(rd3d.RD3D, "resnet50", variants=rd3d.VARIANTS),
    "sidecar_dinov2s": Architecture(Sidecar, "vit_small_patch14_dinov2", {"width": 96}),
    "sidecar_mnv3": Architecture(Sidecar, "mobilenetv3_large_100"),
}


def resolve_options(name: str, given: Mapping[str, Any], defaults: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Return every option of an architecture, so that a saved model never depends on a later release's defaults."""
    check_choice("architecture", name, ARCHITECTURES)
    architecture, given = ARCHITECTURES[name], dict(given)
    parameters = inspect.signature(architecture.model).parameters.values()
    options = {
        parameter.name: parameter.default for parameter in parameters if parameter.kind is parameter.KEYWORD_ONLY
    }
    options |= {"backbone": architecture.backbone, **architecture.options, **(defaults or {})}
    valid = [*options, "variant"] if architecture.variants else list(options)
    if unknown := [option for option in given if option not in valid]:
        raise ValueError(f"{name} has no option {', '.join(unknown)}; its options are {', '.join(sorted(valid))}")
    if "variant" in given:
        check_choice("variant", given["variant"], architecture.variants)
        options |= architecture.variants[given.pop("variant")]
    options |= given
    return options | {"backbone": full_name(options["backbone"])}


def build(
    name: str, given: Mapping[str, Any], *, pretrained_backbone: bool, commit: str | None = None
) -> SaliencyModel:
    options = resolve_options(name, given)
    network = create_backbone(options["backbone"], pretrained_backbone, commit)
    model = ARCHITECTURES[name].model(network, **{key: value for key, value in options.items() if key != "backbone"})
    model.origin = Origin(name, options)
    return model.train()
