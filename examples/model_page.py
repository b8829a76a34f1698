"""Rewrite the tables in README.md and docs/models.md from the weight records, and redraw the gallery."""

import re
from pathlib import Path

from PIL import Image
from skimage import data

import rgbd_sod
from rgbd_sod._utils.markup import markdown_table
from rgbd_sod.rendering import contact_sheet, render
from rgbd_sod.zoo.records import find_record

ROOT = Path(__file__).parent.parent
PURPOSES = {
    "sidecar_sam2": "The best mask",
    "sidecar_dinov2s": "Softer edges, faster",
    "sidecar_mnv3": "Camera rate",
    "rd3d_r50": "[RD3D](docs/rd3d.md) (Chen et al.)",
    "fga_vgg16": "[FGA](docs/fga.md) (Zhang et al.)",
}


def default_records():
    return [find_record(name) for name in PURPOSES]


def milliseconds(record):
    return f"{record.milliseconds:.0f} ms" if record.milliseconds else ""


def boundary_f(record):
    value = record.scores["DUTS-TE-500"].get("boundary_f")
    return "not measured" if value is None else f"{value:.3f}"


def full_table():
    rows = [
        [
            f"`{record.name}`",
            f"{record.parameters / 1e6:.1f}M",
            str(record.input_size),
            *(f"{scores['s_measure']:.3f} / {scores['mae']:.3f}" for scores in record.scores.values()),
            boundary_f(record),
        ]
        for record in default_records()
    ]
    return markdown_table(["Model", "Parameters", "Input", *default_records()[0].scores, "Boundary F"], rows)


def short_table():
    rows = [
        [
            f"`{record.architecture}`",
            PURPOSES[record.architecture],
            *(f"{scores['s_measure']:.3f}" for scores in record.scores.values()),
            boundary_f(record),
            milliseconds(record),
        ]
        for record in default_records()
    ]
    return markdown_table(["Model", "For", *default_records()[0].scores, "Boundary F", "On two CPU cores"], rows)


PAGES = {ROOT / "README.md": short_table, ROOT / "docs/models.md": full_table}


def gallery():
    motorcycle, _, disparity = data.stereo_motorcycle()
    scenes = [(motorcycle, disparity), (data.astronaut(), None), (data.coffee(), None)]
    rows = [("Photos (only the first has depth)", [Image.fromarray(photo) for photo, _ in scenes])]
    for record in default_records():
        model = rgbd_sod.create_model(record.name)
        maps = [render(photo, rgbd_sod.predict(model, photo, depth)) for photo, depth in scenes]
        rows.append((record.architecture, maps))
    return contact_sheet(rows, cell=(222, 150))


if __name__ == "__main__":
    for page, table in PAGES.items():
        page.write_text(re.sub(r"(?s)(<!-- records -->\n).*?(<!-- end -->)", rf"\1\n{table()}\n\2", page.read_text()))
    gallery().save(ROOT / "docs/gallery.jpg", quality=88)
