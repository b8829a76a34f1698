"""Pretrained networks from timm and the Hub, at the commits that the shipped weights were trained on."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import timm
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import LocalEntryNotFoundError
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

COMMITS = {
    "resnet50.tv_in1k": "78f3ecfdb38e06d9b8397f662e7ab8fee96026fa",
    "resnet50.a1_in1k": "767268603ca0cb0bfe326fa87277f19c419566ef",
    "resnet34.tv_in1k": "1b7b21cca82ff974d341713f777bf740c2db38c4",
    "resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    "vgg16.tv_in1k": "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f",
    "mobilenetv3_large_100.ra_in1k": "96f46a1c52932f27492dff66c72378eb99b443a7",
    "vit_small_patch14_dinov2.lvd142m": "4610ca143709d58a633b6397a74412c2c3842454",
    "vit_base_patch14_dinov2.lvd142m": "4685c99dabffe5affac90bd99dbffd25801ae58d",
}
# A bare name means its first tag above: the papers' weights for ResNet-50 and VGG-16.
_DEFAULT_TAGS = {name.split(".")[0]: name for name in reversed(COMMITS)}


def full_name(backbone: object) -> str:
    """Return "architecture.tag" for a timm name. Paths and Hub addresses are refused: a config may come from anyone."""
    if not isinstance(backbone, str) or not re.fullmatch(r"\w+(\.[\w-]+)?", backbone) or not timm.is_model(backbone):
        raise ValueError(
            f"unknown backbone {backbone!r}; use a timm name such as resnet18, resnet34, resnet50, resnet101 or vgg16"
        )
    try:
        config = timm.get_pretrained_cfg(_DEFAULT_TAGS.get(backbone, backbone))
    except RuntimeError as error:
        tags = timm.list_pretrained(backbone.split(".")[0] + ".*")
        raise ValueError(f"unknown backbone tag {backbone!r}; choose from {', '.join(tags)}") from error
    return f"{config.architecture}.{config.tag}" if config and config.tag else backbone


def create_backbone(name: str, pretrained: bool, commit: str | None = None) -> nn.Module:
    """Build the whole timm network, classifier included, since only then is timm's load strict."""
    # Swin otherwise takes only the size that it was trained at.
    options = {"strict_img_size": False} if name.startswith("swin") else {}
    if not pretrained:
        return timm.create_model(name, **options)  # type: ignore[arg-type]
    if name not in timm.list_pretrained(name):
        raise ValueError(f"timm has no pretrained weights for backbone {name}")
    commit = commit or COMMITS.get(name)
    overlay = {"hf_hub_id": f"timm/{name}@{commit}"} if commit else None
    with _downloading(f"timm/{name}"):
        return timm.create_model(name, pretrained=True, pretrained_cfg_overlay=overlay, **options)  # type: ignore[arg-type]


def download_tensors(repo: str, commit: str) -> dict[str, Tensor]:
    with _downloading(repo):
        return load_file(hf_hub_download(repo, "model.safetensors", revision=commit))


@contextmanager
def _downloading(repo: str) -> Iterator[None]:
    try:
        yield
    except LocalEntryNotFoundError as error:
        raise OSError(
            f"backbone {repo} is not cached and could not be downloaded: {error.__cause__ or error}"
        ) from error
    except SafetensorError as error:
        raise OSError(
            f"the cached copy of backbone {repo} is damaged ({error}). Remove it with: hf cache rm model/{repo}"
        ) from error
