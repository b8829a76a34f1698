import csv
import io
import time

import numpy as np
import pytest
import torch
from helpers import contents, save, scene, write_data_set

from rgbd_sod import Predictor, compare, evaluate, evaluate_maps

GOOD, BAD = "=good|one", "_bad & $\\frac$ <b>"


@pytest.fixture
def inputs(tmp_path):
    data_sets = {name: write_data_set(tmp_path / name, 3) for name in ("set_a", "set_b")}
    for name in data_sets:
        for index in range(3):
            save(tmp_path / "good" / name / f"{index}.png", scene(index)[2])
            save(tmp_path / "bad" / name / f"{index}.png", np.roll(scene(index)[2], 5 * index, axis=1))
    return {GOOD: tmp_path / "good", BAD: tmp_path / "bad"}, data_sets


def cells(sheet, top):
    """The pictures in a sheet's first row, at the scenes' size."""
    return [np.asarray(sheet.crop((x, top, x + 240, top + 180)).reduce(3), int) for x in range(4, sheet.width, 244)]


def test_names_stay_text_and_the_best_is_marked(inputs):
    table = compare(*inputs, metrics=["s_measure", "mae"])
    header, _, good, bad = table.markdown().splitlines()
    assert header.startswith(r"| Method | set\_a S | set\_a MAE |")
    assert good == r"| =good\|one | **1.000** | **0.000** | **1.000** | **0.000** |"
    assert bad.startswith(r"| \_bad \& \$\\frac\$ &lt;b&gt; |") and "**" not in bad
    assert r"=good\textbar{}one & \textbf{1.000} & \textbf{0.000}" in table.latex()
    assert r"\_bad \& \$\textbackslash{}frac\$ \textless{}b\textgreater{} & 0." in table.latex()
    rows = list(csv.DictReader(io.StringIO(table.csv())))
    assert [row["method"] for row in rows] == ["'" + GOOD] * 2 + [BAD] * 2
    assert "s_measure" in rows[0]["best"] and rows[2]["best"] == ""


def test_saving_writes_every_form(inputs, tmp_path):
    table = compare(*inputs)
    table.save(tmp_path / "out", curves=True)
    assert len(list((tmp_path / "out/worst").iterdir())) == 4 and (tmp_path / "out/curves.png").exists()
    assert len((tmp_path / "out/images.csv").read_text().splitlines()) == 1 + 2 * 2 * 3
    photo, _, truth, worst = cells(table.worst_sheet(BAD, "set_a", count=1), top=40)
    assert np.abs(photo - scene(2)[0]).mean() < 3 and ((truth[..., 0] > 127) == scene(2)[2]).all()
    assert np.array_equal(worst[..., 0] > 127, np.roll(scene(2)[2], 10, axis=1))


def test_a_missing_map_gives_no_table(inputs, tmp_path):
    (tmp_path / "bad/set_b/1.png").unlink()
    with pytest.raises(ValueError, match=r"no map in .*set_b for .*1\.png"):
        compare(*inputs)


def test_a_model_by_any_means_with_its_costs_figure_and_maps(model, saved, exported, data, tmp_path):
    methods = {"model": model, "name": saved, "predictor": Predictor(model, precision="fp32"), "a/file": exported}
    options = {"costs": ["parameters", "flops"], "metrics": ["s_measure", "boundary_f"], "device": "cpu"}
    table, expected = compare(methods, {"mine": data}, save_maps=tmp_path / "maps", **options), evaluate(model, data)
    assert [row["mine"].mae for row in table.scores.values()] == pytest.approx([expected.mae] * 4, abs=1e-4)
    assert (
        evaluate_maps(tmp_path / "maps/a_file/mine", data / "GT").s_measure == table.scores["a/file"]["mine"].s_measure
    )
    assert table.costs["model"]["parameters"] == sum(p.numel() for p in model.parameters()) / 1e6
    assert "| predictor | - | - |" in table.markdown() and "Params (M) & FLOPs (G) & S & boundary F" in table.latex()
    _, depth, _, *maps = cells(table.figure("mine", ["3"]), top=20)
    assert len(maps) == 4 and np.array_equal(depth[..., 0] < 100, scene(3)[2])
    assert np.corrcoef(maps[1][..., 0].ravel(), methods["predictor"](*scene(3)[:2]).ravel())[0, 1] > 0.95


def test_flops_and_speed_of_a_known_network(data):
    class OneLayer(torch.nn.Conv2d):
        input_size = 100

        def forward(self, rgb, depth):
            time.sleep(0.1)
            return super().forward(rgb)

    costs = compare({"one": OneLayer(3, 1, 1)}, {"mine": data}, names=["0"], costs=["flops", "speed"]).costs["one"]
    assert costs["flops"] == pytest.approx(2 * 3 * 100 * 100 / 1e9) and 0 < costs["speed"] < 10


@pytest.mark.parametrize("name", ["table.tex", "images.csv", "worst/1-_good_one-set_a.png"])
def test_a_file_that_is_not_as_we_wrote_it_is_never_replaced(inputs, tmp_path, name):
    table = compare(*inputs)
    table.save(tmp_path / "out")
    table.save(tmp_path / "out")
    (tmp_path / "out" / name).write_text("my own")
    before = contents(tmp_path / "out")
    with pytest.raises(FileExistsError, match="edited"):
        compare(*inputs, metrics=["mae"]).save(tmp_path / "out")
    assert contents(tmp_path / "out") == before
