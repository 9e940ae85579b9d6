"""Compiled code is reused wherever its sources are the same, and never where they differ."""

import importlib
import os
import sys

import pytest
from numba.core import config

from echosight_runtime.acceleration import cache
from echosight_runtime.acceleration.compiled import is_cached, kernel

HELPER = """
from typing import NamedTuple
from echosight_runtime.acceleration.compiled import inner
FACTOR = 2
class Pair(NamedTuple):
    first: int
    second: int
@inner
def scale(value):
    return FACTOR * value
def unrelated():
    return 1
"""
CALLER = """
import cached_helper
from echosight_runtime.acceleration.compiled import kernel
@kernel
def answer(pair):
    return cached_helper.scale(pair.first)
"""


@pytest.fixture
def install(tmp_path_factory, tmp_path, monkeypatch):
    """Import two modules from a new folder. Gives the kernel, and the record that it takes."""
    monkeypatch.setattr(config, "CACHE_DIR", str(tmp_path / "cache"))

    def install(helper=HELPER):
        folder = tmp_path_factory.mktemp("install")
        monkeypatch.syspath_prepend(folder)
        for name, text in (("cached_helper", helper), ("cached_caller", CALLER)):
            (folder / f"{name}.py").write_text(text)
            sys.modules.pop(name, None)
        caller = importlib.import_module("cached_caller")
        return caller.answer, caller.cached_helper.Pair(3, 5)

    return install


def test_another_folder_with_other_comments_and_other_plain_code_reuses_a_kernel(install):
    answer, pair = install()
    assert not is_cached(answer)
    assert answer(pair) == 6
    answer, pair = install("# a comment\n" + HELPER.replace("return 1", "return 2"))
    assert is_cached(answer)
    assert answer(pair) == 6
    assert not answer.stats.cache_misses


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("FACTOR = 2", "FACTOR = 7", 21),
        ("FACTOR * value", "FACTOR + value", 5),
        ("first: int\n    second: int", "second: int\n    first: int", 10),
    ],
)
def test_an_edit_in_another_file_takes_effect(install, old, new, expected):
    answer, pair = install()
    assert answer(pair) == 6
    answer, pair = install(HELPER.replace(old, new))
    assert answer(pair) == expected


def test_a_kernel_that_was_loaded_for_python_can_be_compiled_into_another(install):
    answer, pair = install()
    answer(pair)
    answer, pair = install()
    assert answer(pair) == 6
    assert not answer.stats.cache_misses
    assert kernel(lambda pair: answer(pair) + 1)(pair) == 7


def test_a_file_that_was_cut_short_is_compiled_again(install, tmp_path):
    answer, pair = install()
    answer(pair)
    for file in (tmp_path / "cache").rglob("*.nbc"):
        file.write_bytes(file.read_bytes()[:100])
    answer, pair = install()
    assert answer(pair) == 6
    assert answer.stats.cache_misses


def test_the_kernels_that_were_used_longest_ago_make_room(install, caplog):
    answer, pair = install()
    answer(pair)
    for file in cache.cache_folder().iterdir():
        os.utime(file, (0, 0))
    (stale := cache.cache_folder() / "stale.nbc").touch()
    os.truncate(stale, cache.MAX_CACHE_BYTES)
    os.utime(stale, (1, 1))
    used, pair = install()
    used(pair)
    cache._before_compiling.cache_clear()  # as in a new process
    edited, pair = install(HELPER.replace("FACTOR = 2", "FACTOR = 7"))
    with caplog.at_level("INFO", "echosight"):
        edited(pair)
    assert caplog.text.count("compiling") == 1
    assert is_cached(used)
    assert not stale.exists()


def test_kernels_run_where_nothing_can_be_stored(install, tmp_path, caplog):
    (tmp_path / "cache").write_text("not a folder")
    answer, pair = install()
    assert answer(pair) == 6
    assert caplog.text.count("set NUMBA_CACHE_DIR") == 1
