"""The architectures, ours and users', and building one from its options."""

import functools
import inspect
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from torch import Tensor, nn

from .._utils.checks import check_choice, check_size
from ..models.fga import network as fga
from ..models.rd3d import network as rd3d
from ..models.rd3d.checkpoint import from_authors
from ..models.sidecar.checkpoint import from_sam2
from ..models.sidecar.network import Sidecar
from ..models.sidecar.with_sam import SidecarSam2
from .backbones import create_backbone, download_tensors, full_name
from .provenance import Origin

Conversion = Callable[[dict[str, Tensor]], dict[str, Tensor]]
Model = TypeVar("Model", bound=type[nn.Module])


@dataclass(frozen=True)
class HubPart:
    """A submodule whose pretrained weights are a file on the Hub, under other names."""

    repo: str
    commit: str
    convert: Conversion


@dataclass(frozen=True)
class Architecture:
    model: Callable[..., nn.Module]
    # The timm network that the constructor takes first. A user's architecture takes none.
    backbone: str | None = None
    options: Mapping[str, object] = field(default_factory=dict)
    variants: Mapping[str, Mapping[str, object]] = field(default_factory=dict)
    hub_parts: Mapping[str, HubPart] = field(default_factory=dict)
    # Renames the keys of a foreign checkpoint, for `checkpoint=`.
    checkpoint: Conversion | None = None


_SAM2 = HubPart("facebook/sam2.1-hiera-tiny", "de431c4043854a71d8101e17995dfe596bf101a5", from_sam2)
ARCHITECTURES = {
    "fga_vgg16": Architecture(fga.FGA, "vgg16", variants=fga.VARIANTS),
    "rd3d_r50": Architecture(rd3d.RD3D, "resnet50", variants=rd3d.VARIANTS, checkpoint=from_authors),
    "sidecar_dinov2s": Architecture(Sidecar, "vit_small_patch14_dinov2", {"width": 96}),
    "sidecar_mnv3": Architecture(Sidecar, "mobilenetv3_large_100"),
    "sidecar_sam2": Architecture(SidecarSam2, "vit_small_patch14_dinov2", hub_parts={"sam": _SAM2}),
}


def register_model(name: str) -> Callable[[Model], Model]:
    """A class decorator that lets your own module be trained, saved, loaded and pushed as ours are.

    The module needs an `input_size`, and a `forward(rgb, depth)` that returns logits (B,1,H,W) or a list or tuple
    that starts with them. Its constructor's arguments are saved with it, so they must be values that JSON can hold.

    Args:
        name: What `create_model` and saved models call it: letters, digits, "_" and "-".
    """
    if not isinstance(name, str) or not re.fullmatch(r"\w[\w-]*", name):
        raise ValueError(
            f'a model\'s name takes letters, digits, "_" and "-", as in @register_model("mynet"); got {name!r}'
        )

    def register(model: Model) -> Model:
        if not (isinstance(model, type) and issubclass(model, nn.Module)):
            raise ValueError(f"register_model({name!r}) goes above a subclass of nn.Module")
        taken = ARCHITECTURES.get(name)
        # The same class may come again, as when a notebook's cell is run twice.
        if taken and (taken.backbone or taken.model.__qualname__ != model.__qualname__):
            raise ValueError(f"the name {name!r} is taken by {taken.model.__qualname__}; choose another")
        construct = model.__init__
        source = construct.__code__.co_filename if model.__module__ == "__main__" else None
        module = Path(source).stem if source else model.__module__

        @functools.wraps(construct)
        def remember_options(self: Any, *positional: Any, **keywords: Any) -> None:
            construct(self, *positional, **keywords)
            if type(self) is model:
                check_size(getattr(self, "input_size", None))
                options = _defaults(model)
                vars(self)["origin"] = Origin(
                    name, options | dict(zip(options, positional, strict=False)) | keywords, defined_in=module
                )

        model.__init__ = remember_options  # type: ignore[method-assign, assignment]
        ARCHITECTURES[name] = Architecture(model)
        return model

    return register


def _parameters(model: Any) -> list[inspect.Parameter]:
    return list(inspect.signature(model.__init__).parameters.values())[1:]


def _defaults(model: Any) -> dict[str, Any]:
    return {p.name: p.default for p in _parameters(model) if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}


def resolve_options(name: str, given: Mapping[str, Any], defaults: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Return every option of an architecture, so that a saved model never depends on a later release's defaults."""
    check_choice("architecture", name, ARCHITECTURES)
    architecture, given = ARCHITECTURES[name], dict(given)
    options = _defaults(architecture.model)
    if architecture.backbone:
        del options["network"]
        options["backbone"] = architecture.backbone
    options |= {**architecture.options, **(defaults or {})}
    valid = [*options, "variant"] if architecture.variants else list(options)
    takes_any = any(p.kind is p.VAR_KEYWORD for p in _parameters(architecture.model))
    if (unknown := [option for option in given if option not in valid]) and not takes_any:
        raise ValueError(f"{name} has no option {', '.join(unknown)}; its options are {', '.join(sorted(valid))}")
    if architecture.variants and "variant" in given:
        check_choice("variant", given["variant"], architecture.variants)
        options |= architecture.variants[given.pop("variant")]
    # JSON has no tuples.
    options |= {
        k: tuple(v) if isinstance(v, list) and isinstance(options.get(k), tuple) else v for k, v in given.items()
    }
    if missing := [option for option, value in options.items() if value is inspect.Parameter.empty]:
        raise ValueError(f"{name} needs the option {', '.join(missing)}")
    return options | ({"backbone": full_name(options["backbone"])} if architecture.backbone else {})


def build(name: str, given: Mapping[str, Any], *, pretrained_backbone: bool, commit: str | None = None) -> Any:
    options, architecture = resolve_options(name, given), ARCHITECTURES[name]
    if architecture.backbone is None:
        return architecture.model(**options).train()
    network = create_backbone(options["backbone"], pretrained_backbone, commit)
    model: Any = architecture.model(network, **{key: value for key, value in options.items() if key != "backbone"})
    for submodule, part in architecture.hub_parts.items() if pretrained_backbone else ():
        model.get_submodule(submodule).load_state_dict(part.convert(download_tensors(part.repo, part.commit)))
    model.origin = Origin(name, options)
    return model.train()


def hub_sources(origin: Origin) -> list[str]:
    """The Hub repositories that an architecture's pretrained parts come from."""
    architecture = ARCHITECTURES[origin.architecture]
    backbone = [f"timm/{origin.options['backbone']}"] if architecture.backbone else []
    return backbone + [part.repo for part in architecture.hub_parts.values()]
