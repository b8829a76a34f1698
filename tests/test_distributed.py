import json

from helpers import TESTS, python

import rgbd_sod

TORCHRUN = ("-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2")


def test_plain_loops_evaluation_and_resuming_in_two_processes(data, tmp_path):
    python(*TORCHRUN, TESTS / "distributed_worker.py", data, tmp_path)
    first, last = map(json.loads, (tmp_path / "unbroken/log.jsonl").read_text().splitlines())
    assert last["loss"] < first["loss"]


def test_the_command_prints_one_result(saved, data):
    printed = python(*TORCHRUN, "-m", "rgbd_sod", "evaluate", data, "-m", saved, "--json", "--device=cpu")
    scores = json.loads(printed[printed.index("{") :])  # in torch 2.8, gloo first announces itself there
    assert scores["count"] == 5
    assert abs(scores["s_measure"] - rgbd_sod.evaluate(rgbd_sod.create_model(saved), data).s_measure) < 1e-4
