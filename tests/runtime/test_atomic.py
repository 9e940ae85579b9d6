import os

import pytest

from echosight import InputError
from echosight_runtime.files.atomic import begins_with, refuse_overwriting, whole_file

IS_NOTE = begins_with(rb"note: ")


def write(path, text):
    with whole_file(path) as draft:
        draft.write_text(text)


def test_a_private_gallery_stays_private_when_it_is_saved_again(gallery, tmp_path):
    gallery.save(tmp_path / "g")
    (tmp_path / "g").chmod(0o600)
    gallery.save(tmp_path / "g")
    assert (tmp_path / "g").stat().st_mode & 0o777 == 0o600


def test_a_link_stays_a_link_and_the_longest_name_can_be_written(tmp_path):
    longest = tmp_path / ("a." + "b" * 253)
    (tmp_path / "link").symlink_to(longest)
    write(longest, "old")
    write(tmp_path / "link", "new")
    assert (tmp_path / "link").is_symlink()
    assert longest.read_text() == "new"


def test_a_failed_write_leaves_the_old_file_and_names_it(tmp_path):
    write(tmp_path / "a", "old")
    with pytest.raises(OSError, match="No space") as caught, whole_file(tmp_path / "a"):
        raise OSError(28, os.strerror(28))
    assert caught.value.filename == str(tmp_path / "a")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_only_an_absent_or_empty_file_or_one_of_the_same_kind_may_be_replaced(tmp_path):
    (tmp_path / "empty").touch()
    (tmp_path / "note").write_text("note: hello")
    (tmp_path / "other").write_text("mine")
    os.link(tmp_path / "note", tmp_path / "alias")
    os.mkfifo(tmp_path / "pipe")
    for name in ("absent", "empty", "note"):
        refuse_overwriting(tmp_path / name, [tmp_path / "other", tmp_path / "gone"], IS_NOTE)
    for name, why in {"other": "left alone", "note": "is an input", "pipe": "pipe"}.items():
        with pytest.raises(InputError, match=why):
            refuse_overwriting(tmp_path / name, [tmp_path / "alias"], IS_NOTE)
