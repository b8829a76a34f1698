import csv
import io

import numpy as np
import pytest
from helpers import save, scene, write_data_set

from rgbd_sod import compare

GOOD, BAD = "=good|one", "_bad & $\\frac$ <b>"


@pytest.fixture
def inputs(tmp_path):
    data_sets = {name: write_data_set(tmp_path / name, 3) for name in ("set_a", "set_b")}
    for name in data_sets:
        for index in range(3):
            save(tmp_path / "good" / name / f"{index}.png", scene(index)[2])
            save(tmp_path / "bad" / name / f"{index}.png", np.roll(scene(index)[2], 5 * index, axis=1))
    return {GOOD: tmp_path / "good", BAD: tmp_path / "bad"}, data_sets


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
    worst = table.trials[BAD, "set_a"].pictures(2)[1]
    assert np.array_equal(np.asarray(worst) > 0, np.roll(scene(2)[2], 10, axis=1))


def test_a_missing_map_gives_no_table(inputs, tmp_path):
    (tmp_path / "bad/set_b/1.png").unlink()
    with pytest.raises(ValueError, match=r"no map in .*set_b for 1\.png"):
        compare(*inputs)
