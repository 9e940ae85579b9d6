import json
from pathlib import Path

import numpy as np
import pytest

from echosight import InputError
from echosight_runtime.files.annotations.search import Annotations

SHAPE = (100, 200)
BOXES, LABELS = [(20, 10, 60, 30), (150, 50, 200, 100)], ["drum", "épave"]
YOLO = "0 0.2 0.2 0.2 0.2\n1 0.875 0.75 0.25 0.5\n"
VOC = """<annotation>
<size><width>200</width><height>100</height></size>
<object><name>drum</name>
  <bndbox><xmin>21</xmin><ymin>11</ymin><xmax>60</xmax><ymax>30</ymax></bndbox></object>
<object><name>épave</name>
  <part><name>bow</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>2</xmax><ymax>2</ymax></bndbox></part>
  <bndbox><xmin>151</xmin><ymin>51</ymin><xmax>201.0</xmax><ymax>100</ymax></bndbox></object>
</annotation>"""
COCO = """{"images": [{"id": 7, "file_name": "a.png", "width": 200, "height": 100}],
"categories": [{"id": 1, "name": "drum"}, {"id": 3, "name": "épave"}],
"annotations": [
{"id": 1, "image_id": 7, "category_id": 1, "bbox": [20, 10, 40, 20], "iscrowd": 0},
{"id": 2, "image_id": 7, "category_id": 3, "bbox": [150, 50, 50, 50]}
]}"""
NAMES = "drum\népave\n"


def boxes_of(picture, files, folder):
    for name, text in files.items():
        path = folder / "site/set" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")
    return Annotations().boxes(Path(folder, "site/set", picture), SHAPE)


@pytest.mark.parametrize(
    ("picture", "files"),
    [
        ("a.png", {"a.txt": YOLO, "classes.txt": NAMES}),
        ("a.png", {"a.txt": "\ufeff" + YOLO.replace("\n", " \r\n\r\n"), "obj.names": NAMES}),
        ("images/a.png", {"labels/a.txt": YOLO, "data.yaml": "names: [drum, épave]"}),
        ("images/x/a.png", {"labels/x/a.txt": YOLO, "d.yml": "names:\n 0: drum\n 1: épave"}),
        ("a.png", {"a.txt": "0 .1 .1 .3 .2 .2 .3\n1 .875 .75 .25 .5 .9", "classes.txt": NAMES}),
        ("a.png", {"a.xml": VOC, "a.png.json": '{"scale": "power"}'}),
        ("JPEGImages/a.jpg", {"Annotations/a.xml": VOC}),
        ("a.png", {"_annotations.coco.json": COCO, "a.xml": "<product/>"}),
        ("a.png", {"c.json": COCO.replace("a.png", "D:\\\\dive\\\\a.png"), "a.xml": VOC}),
        (
            "val/a.png",
            {"annotations/i_val.json": COCO, "annotations/i_train.json": COCO.replace("40", "9")},
        ),
    ],
)
def test_every_format_and_layout_gives_the_same_boxes(picture, files, tmp_path):
    found = boxes_of(picture, files, tmp_path)
    np.testing.assert_allclose([each.box for each in found], BOXES, atol=1e-9)
    assert [each.label for each in found] == LABELS


def test_an_empty_file_is_background_and_no_file_is_no_answer(tmp_path):
    assert boxes_of("a.png", {"a.txt": ""}, tmp_path) == []
    assert boxes_of("b.png", {"c.json": COCO.replace("a.png", "c.png")}, tmp_path) is None


def test_another_detectors_scores_are_kept_and_unnamed_classes_are_numbers(tmp_path):
    [found] = boxes_of("a.png", {"a.txt": "4 .2 .2 .2 .2 .75"}, tmp_path)
    assert (found.label, found.score) == ("4", 0.75)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.txt": YOLO + "0 0,5 0,5 0,1 0,1"}, "a.txt, line 3: expected a class number"),
        ({"a.txt": YOLO + "0 0.5 0.5"}, "a.txt, line 3: expected a class number"),
        ({"a.txt": "0 50 50 10 10"}, "a.txt, line 1: .* not pixels"),
        ({"a.txt": "\n0 0.99 0.5 0.4 0.1"}, "a.txt, line 2: .* outside its picture"),
        ({"a.txt": "0 nan 0.5 0.4 0.1"}, "a.txt, line 1: .* is empty"),
        ({"a.txt": YOLO, "classes.txt": "drum"}, "a.txt, line 2: class 1 is not among"),
        ({"a.txt": YOLO, "data.yaml": "nc: 2\nnames: [a, b}"}, "data.yaml, line 2: damaged"),
        ({"a.xml": VOC[:-30]}, "a.xml, line 7: damaged XML"),
        ({"a.xml": ""}, "a.xml, line 1: damaged XML"),
        ({"a.xml": VOC.replace("201.0", "260")}, "a.xml, line 5: .* outside its picture"),
        ({"a.xml": VOC.replace(">60<", ">6O<")}, "a.xml, line 3: <xmax> is '6O'"),
        ({"a.xml": VOC.replace(">200<", ">400<")}, "a.xml, line 2: .* 400 wide"),
        ({"c.json": COCO.replace("40", "NaN")}, "c.json, line 4: damaged JSON"),
        ({"c.json": COCO[:-20]}, "c.json, line 5: damaged JSON"),
        ({"c.json": COCO.replace("50, 50]", "50, 90]")}, "c.json, line 5: .* outside"),
        ({"c.json": COCO.replace("40, 20]", "40]")}, "c.json, line 4: .*bbox"),
        ({"c.json": COCO.replace('y_id": 3', 'y_id": 2')}, "c.json, line 5: no category"),
        ({"c.json": json.dumps({"images": []})}, "c.json, line 1: not COCO"),
        ({"c.json": COCO, "a.txt": ""}, "a.txt and .*c.json give it different boxes"),
    ],
)
def test_a_fault_is_named_with_its_file_and_line(files, message, tmp_path):
    with pytest.raises(InputError, match=message):
        boxes_of("a.png", files, tmp_path)
