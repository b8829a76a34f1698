"""Pack a trained model into the package, score exactly what was packed, and write its record."""

import json

import rgbd_sod
from rgbd_sod.processes import choose_device, gather, rank_and_world
from rgbd_sod.zoo.backbones import COMMITS
from rgbd_sod.zoo.packed import pack, unpack
from rgbd_sod.zoo.records import WEIGHTS_FOLDER, WeightRecord, save_record

TAG = "duts_nlpr"
TEST_SETS = ("DUTS-TE-500", "NLPR-test", "RGBD-25")
RECORDED = ("s_measure", "max_f", "weighted_f", "max_e", "mae")
TRAINING_DATA = (
    "DUTS-TR (10,251 photos with their own masks and made-up depth) and NLPR (600 of its training photos with "
    "Kinect depth and model-labelled masks)"
)
TERMS = "Research use only: DUTS (Wang et al., CVPR 2017) and NLPR (Peng et al., ECCV 2014) are research data sets."


def ship(trained, space):
    name, options, leads = trained.origin.architecture, trained.origin.options, rank_and_world()[0] == 0
    path = WEIGHTS_FOLDER / f"{name}.{TAG}.safetensors"
    model = rgbd_sod.create_model(name, pretrained="backbone", input_size=trained.input_size, **options)
    if leads:
        pack(trained, model, path)
    gather(None)  # wait for the file
    model.load_state_dict(unpack(model, path))

    scores = {}
    for data_set in TEST_SETS:
        result = rgbd_sod.evaluate(model, space.data / data_set, device=choose_device(), distributed=True)
        scores[data_set] = {metric: round(getattr(result, metric), 4) for metric in RECORDED}
    record = WeightRecord(
        architecture=name,
        tag=TAG,
        source=path.name,
        options=options,
        backbone_commit=COMMITS[options["backbone"]],
        input_size=model.input_size,
        parameters=sum(parameter.numel() for parameter in model.parameters()),
        training_data=TRAINING_DATA,
        terms=TERMS,
        recipe=f"torchrun --nproc-per-node 2 examples/recipes/remake.py {name} DATA RUNS",
        scores=scores,
    )
    if leads:
        save_record(record)
        print(f"{path.name}: {path.stat().st_size / 1e6:.2f} MB", json.dumps(scores))
