"""Pack a trained model into the package, score exactly what was packed, and write its record."""

import json

import rgbd_sod
from rgbd_sod._utils.processes import choose_device, gather, rank_and_world
from rgbd_sod.zoo.backbones import COMMITS
from rgbd_sod.zoo.packed import pack, unpack
from rgbd_sod.zoo.records import WEIGHTS_FOLDER, WeightRecord, save_record
from rgbd_sod.zoo.updates import read_update, write_update

FIRST_TAG, SECOND_TAG = "duts_nlpr", "duts_nlpr_v2"
TEST_SETS = ("DUTS-TE-500", "NLPR-test", "RGBD-25")
RECORDED = ("s_measure", "max_f", "weighted_f", "max_e", "mae")
TRAINING_DATA = (
    "DUTS-TR (10,251 photos with their own masks and made-up depth) and NLPR (600 of its training photos with "
    "Kinect depth and model-labelled masks)"
)
TERMS = "Research use only: DUTS (Wang et al., CVPR 2017) and NLPR (Peng et al., ECCV 2014) are research data sets."


def ship_first(trained, space):
    name, options = trained.origin.architecture, trained.origin.options
    path = WEIGHTS_FOLDER / f"{name}.{FIRST_TAG}.safetensors"
    model = rgbd_sod.create_model(name, pretrained="backbone", input_size=trained.input_size, **options)
    if leads():
        pack(trained, model, path)
    gather(None)  # wait for the file
    model.load_state_dict(unpack(model, path))
    score_and_record(model, space, path, tag=FIRST_TAG, script="remake.py")


def ship_update(trained, space):
    name = trained.origin.architecture
    path = WEIGHTS_FOLDER / f"{name}.{SECOND_TAG}.safetensors"
    earlier = rgbd_sod.create_model(f"{name}.{FIRST_TAG}").state_dict()
    if leads():
        write_update(trained.state_dict(), earlier, path)
    gather(None)
    trained.load_state_dict(read_update(earlier, path))
    score_and_record(trained, space, path, tag=SECOND_TAG, script="refine.py", continues=FIRST_TAG)


def leads():
    return rank_and_world()[0] == 0


def score_and_record(model, space, path, tag, script, continues=None):
    name, options = model.origin.architecture, model.origin.options
    scores = {}
    for data_set in TEST_SETS:
        result = rgbd_sod.evaluate(model, space.data / data_set, device=choose_device(), distributed=True)
        scores[data_set] = {metric: round(getattr(result, metric), 4) for metric in RECORDED}
    record = WeightRecord(
        architecture=name,
        tag=tag,
        source=path.name,
        options=options,
        backbone_commit=COMMITS[options["backbone"]],
        input_size=model.input_size,
        parameters=sum(parameter.numel() for parameter in model.parameters()),
        training_data=TRAINING_DATA,
        terms=TERMS,
        recipe=f"torchrun --nproc-per-node 2 examples/recipes/{script} {name} DATA RUNS",
        scores=scores,
        continues=continues,
    )
    if leads():
        save_record(record)
        print(f"{path.name}: {path.stat().st_size / 1e6:.2f} MB", json.dumps(scores))
