import gzip

import numpy as np
import pytest
from PIL import Image, ImageDraw
from support import points, write_classes


@pytest.fixture(scope="session")
def toy_data(tmp_path_factory, fleet):
    """A data folder with everything that the shipped recipes name, all of it made up."""
    folder, rng = tmp_path_factory.mktemp("data"), np.random.default_rng(0)
    labels = np.arange(120, dtype="u1") % 4
    images = np.array([_glyph("0X7L"[label]) for label in labels])
    np.savez(folder / "emnist-byclass-test.npz", images=images, labels=labels)
    for part, header, body in (
        ("images-idx3", [0x803, 120, 28, 28], images.transpose(0, 2, 1)),
        ("labels-idx1", [0x801, 120], labels),
    ):
        content = np.array(header, ">u4").tobytes() + body.tobytes()
        (folder / f"emnist-byclass-train-{part}-ubyte.gz").write_bytes(gzip.compress(content))
    write_classes(folder / "labelled/mstar/support", fleet, rng, shots=13)
    for name in ("land", "ships"):
        (folder / "complex" / name).mkdir(parents=True)
        np.savez(
            folder / "complex" / name / "train.npz",
            z=[points((64, 64), rng, 8, 8).T for _ in range(50)],
        )
    return folder


def _glyph(character):
    picture = Image.new("L", (14, 14))
    ImageDraw.Draw(picture).text((4, 1), character, 255)
    return np.asarray(picture.resize((28, 28)))
