"""Put trained weights into the package, score exactly what was put there, and keep the record."""

import json
from dataclasses import asdict, replace

from filelock import FileLock

import rgbd_sod
from rgbd_sod._utils.atomic import write_bytes
from rgbd_sod.zoo import records
from rgbd_sod.zoo.backbones import COMMITS

SCORED_SETS = ("DUTS-TE-500", "NLPR-test", "RGBD-25", "RGBD-val")
RECORDED = ("s_measure", "max_f", "weighted_f", "max_e", "mae", "boundary_f")
TRAINING_DATA = (
    "DUTS-TR (10,251 photos with their own masks and made-up depth) and NLPR (600 of its training photos with "
    "Kinect depth and model-labelled masks)"
)
TERMS = "Research use only: DUTS (Wang et al., CVPR 2017) and NLPR (Peng et al., ECCV 2014) are research data sets."


def new_record(name, model, plan):
    (architecture, tag), options = name.split("."), model.origin.options
    return records.WeightRecord(
        architecture=architecture,
        tag=tag,
        source=f"{name}.safetensors",
        options=options,
        backbone_commit=COMMITS[options["backbone"]],
        input_size=plan.size,
        parameters=sum(parameter.numel() for parameter in model.parameters()),
        training_data=TRAINING_DATA,
        terms=TERMS,
        recipe=f"python examples/recipes/recipes.py {name} DATA RUNS",
        scores={},
        continues=plan.continues,
        continues_in="sidecar." if hasattr(model, "sidecar") else "",
    )


def save_record(record):
    """Replace the record of this name, or add it as its architecture's default."""
    with FileLock(records.RECORDS_FILE.with_name(".records.lock")):
        entries = records.weight_records()
        names, architectures = [old.name for old in entries], [old.architecture for old in entries]
        if record.name in names:
            entries[names.index(record.name)] = record
        else:
            entries.insert([*architectures, record.architecture].index(record.architecture), record)
        write_bytes(records.RECORDS_FILE, (json.dumps([asdict(entry) for entry in entries], indent=2) + "\n").encode())


def score(name, data, device):
    predictor = rgbd_sod.Predictor(rgbd_sod.create_model(name), device=device, precision="fp32")
    results = {data_set: rgbd_sod.evaluate(predictor, data / data_set, boundary_f=True) for data_set in SCORED_SETS}
    scores = {
        key: {metric: round(getattr(result, metric), 4) for metric in RECORDED} for key, result in results.items()
    }
    save_record(replace(records.find_record(name), scores=scores))
    print(name, json.dumps(scores), flush=True)


def ship(stage):
    stage.changes.write(stage.record.path, stage.base_checksum)
    save_record(stage.record)
    print(f"{stage.record.source}: {stage.record.path.stat().st_size / 1e6:.2f} MB", flush=True)
    score(stage.record.name, stage.space.data, stage.device)
