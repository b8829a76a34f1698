"""RGB-D salient object detection: from a photo and its depth map, a mask of the object that draws the eye."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.7.0"

# Imported on first use, so that `rgbd-sod --help` and the reading code don't wait for torch or need it.
_HOMES = {
    "Folders": "data.layout",
    "Predictor": "inference.predictor",
    "Recipe": "training.recipes",
    "SaliencyDataset": "data.dataset",
    "SaliencyMetrics": "metrics",
    "SalientObject": "inference.objects",
    "Scores": "metrics",
    "bce_iou_loss": "training.losses",
    "bce_loss": "training.losses",
    "compare": "evaluation.comparison",
    "create_model": "zoo.factory",
    "cutout": "rendering",
    "evaluate": "evaluation.models",
    "evaluate_maps": "evaluation.maps",
    "export_onnx": "inference.export",
    "find_objects": "inference.objects",
    "inflate": "models.rd3d.inflate",
    "iou_loss": "training.losses",
    "list_models": "zoo.factory",
    "predict": "inference.predict",
    "preprocess": "data.dataset",
    "push_to_hub": "zoo.hub",
    "read_pair": "data.pair",
    "register_model": "zoo.registry",
    "save_model": "zoo.saving",
    "train": "training.run",
    "weight_records": "zoo.records",
}
__all__ = list(_HOMES)

if TYPE_CHECKING:
    from .data.dataset import SaliencyDataset as SaliencyDataset
    from .data.dataset import preprocess as preprocess
    from .data.layout import Folders as Folders
    from .data.pair import read_pair as read_pair
    from .evaluation.comparison import compare as compare
    from .evaluation.maps import evaluate_maps as evaluate_maps
    from .evaluation.models import evaluate as evaluate
    from .inference.export import export_onnx as export_onnx
    from .inference.objects import SalientObject as SalientObject
    from .inference.objects import find_objects as find_objects
    from .inference.predict import predict as predict
    from .inference.predictor import Predictor as Predictor
    from .metrics import SaliencyMetrics as SaliencyMetrics
    from .metrics import Scores as Scores
    from .models.rd3d.inflate import inflate as inflate
    from .rendering import cutout as cutout
    from .training.losses import bce_iou_loss as bce_iou_loss
    from .training.losses import bce_loss as bce_loss
    from .training.losses import iou_loss as iou_loss
    from .training.recipes import Recipe as Recipe
    from .training.run import train as train
    from .zoo.factory import create_model as create_model
    from .zoo.factory import list_models as list_models
    from .zoo.hub import push_to_hub as push_to_hub
    from .zoo.records import weight_records as weight_records
    from .zoo.registry import register_model as register_model
    from .zoo.saving import save_model as save_model


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
