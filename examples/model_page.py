"""Rewrite the table in docs/models.md from the weight records, and redraw its gallery."""

import re
from pathlib import Path

from PIL import Image
from skimage import data

import rgbd_sod
from rgbd_sod._utils.markup import markdown_table
from rgbd_sod.rendering import contact_sheet, render
from rgbd_sod.zoo.records import WEIGHTS_FOLDER, find_record

DOCS = Path(__file__).parent.parent / "docs"


def ranked_records():
    defaults = map(find_record, rgbd_sod.list_models(pretrained=True))
    return sorted(defaults, key=lambda record: -record.scores["DUTS-TE-500"]["s_measure"])


def file_bytes(record):
    earlier = file_bytes(find_record(f"{record.architecture}.{record.continues}")) if record.continues else 0
    return earlier + (WEIGHTS_FOLDER / record.source).stat().st_size


def table():
    records = ranked_records()
    rows = [
        [
            f"`{record.name}`",
            f"{record.parameters / 1e6:.1f}M",
            f"{file_bytes(record) / 1e6:.1f} MB",
            str(record.input_size),
            *(f"{scores['s_measure']:.3f} / {scores['mae']:.3f}" for scores in record.scores.values()),
            f"{record.milliseconds:.0f} ms" if record.milliseconds else "",
        ]
        for record in records
    ]
    return markdown_table(["Model", "Parameters", "File", "Input", *records[0].scores, "CPU time"], rows)


def gallery():
    motorcycle, _, disparity = data.stereo_motorcycle()
    scenes = [(motorcycle, disparity), (data.astronaut(), None), (data.coffee(), None)]
    rows = [("Photos (only the first has depth)", [Image.fromarray(photo) for photo, _ in scenes])]
    for record in ranked_records():
        model = rgbd_sod.create_model(record.name)
        maps = [render(photo, rgbd_sod.predict(model, photo, depth)) for photo, depth in scenes]
        rows.append((record.architecture, maps))
    return contact_sheet(rows, cell=(222, 150))


if __name__ == "__main__":
    page = DOCS / "models.md"
    page.write_text(re.sub(r"(?s)(<!-- records -->\n).*?(<!-- end -->)", rf"\1\n{table()}\n\2", page.read_text()))
    gallery().save(DOCS / "gallery.jpg", quality=88)
