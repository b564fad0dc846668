"""The cache on disk costs time at worst, and the package leaves nothing in its own folder."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tensorcalc import caches

ROOT = Path(__file__).parent.parent
SCRIPT = """
import lark, tensorcalc as tc
built, build = [], lark.Lark.__init__
lark.Lark.__init__ = lambda *given, **options: built.append(1) or build(*given, **options)
print(tc.contract("s := x[i]^2", x=[1, 2, 3]), "built" if built else "loaded", tc.__file__)
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TENSORCALC_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def files(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def run(place, package=ROOT):
    """Whether a new process built its parser or loaded it."""
    paths = os.pathsep.join(filter(None, [str(package), os.environ.get("PYTHONPATH")]))
    environment = {**os.environ, "PYTHONPATH": paths}
    finished = subprocess.run(
        [sys.executable, "-W", "error", "-c", SCRIPT],
        cwd=place,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert finished.stderr == ""
    value, how, origin = finished.stdout.split(maxsplit=2)
    assert value == "14"
    assert origin.startswith(str(package))
    return how


def test_the_variable_chooses_the_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    for value in ("", "off", "OFF"):
        monkeypatch.setenv("TENSORCALC_CACHE", value)
        caches.store("kind", b"key", b"content")
        assert (caches.cache_folder(), caches.fetch("kind", b"key")) == (None, None)
    assert list(tmp_path.iterdir()) == []
    monkeypatch.setenv("TENSORCALC_CACHE", "~/elsewhere")
    assert caches.cache_folder() == Path.home() / "elsewhere"


@pytest.mark.skipif(sys.platform != "linux", reason="These are the conventions of Linux.")
def test_the_default_folder(monkeypatch, tmp_path):
    monkeypatch.delenv("TENSORCALC_CACHE")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert caches.cache_folder() == tmp_path / "tensorcalc"
    monkeypatch.delenv("XDG_CACHE_HOME")
    monkeypatch.delenv("HOME", raising=False)
    monkeypatch.setattr("pwd.getpwuid", {}.__getitem__)
    assert caches.cache_folder() is None


def test_no_damage_goes_unnoticed(folder):
    caches.store("kind", b"key", b"content")
    (path,) = files(folder)
    whole = path.read_bytes()
    assert caches.fetch("kind", b"key") == b"content"
    flipped = [whole[:n] + bytes([whole[n] ^ 1]) + whole[n + 1 :] for n in range(len(whole))]
    for damaged in [*flipped, *[whole[:n] for n in range(len(whole))], whole + b"more"]:
        path.write_bytes(damaged)
        assert caches.fetch("kind", b"key") is None


@pytest.mark.skipif(os.name == "nt", reason="Windows has no user ids.")
def test_a_file_of_another_key_or_user_is_not_used(folder, monkeypatch):
    caches.store("kind", b"one", b"first")
    (first,) = files(folder)
    caches.store("kind", b"two", b"second")
    (second,) = set(files(folder)) - {first}
    shutil.copy(first, second)
    assert caches.fetch("kind", b"two") is None
    monkeypatch.setattr(os, "geteuid", lambda: first.stat().st_uid + 1)
    assert caches.fetch("kind", b"one") is None


def test_writers_at_once(folder):
    def write_and_read(number):
        caches.store("kind", b"key", bytes([number]) * 100_000)
        return caches.fetch("kind", b"key")

    with ThreadPoolExecutor(4) as pool:
        assert all(each == each[:1] * 100_000 for each in pool.map(write_and_read, range(40)))
    assert len(list((folder / "kind").iterdir())) == 1


def test_the_size_is_bounded_and_what_is_used_stays(folder, monkeypatch):
    monkeypatch.setattr(caches, "MOST_BYTES", 100_000)
    caches.store("kind", b"used", b"content")
    (folder / "kind" / "notes.txt").write_text("the user's own")
    for number in range(600):
        caches.store("kind", b"%d" % number, bytes(1000))
        assert caches.fetch("kind", b"used") == b"content"
    assert sum(path.stat().st_size for path in files(folder)) < 200_000
    assert (folder / "kind" / "notes.txt").exists()


def test_a_cache_that_cannot_be_written(folder):
    folder.touch()
    caches.store("kind", b"key", b"content")
    assert caches.fetch("kind", b"key") is None


def test_the_parser_is_kept_and_mended(folder, tmp_path):
    assert run(tmp_path) == "built"
    (path,) = files(folder / "parser")
    path.write_bytes(path.read_bytes().replace(b"power", b"tower"))
    assert [run(tmp_path), run(tmp_path)] == ["built", "loaded"]


@pytest.mark.parametrize("grammar", ["tensorcalc/notation", "grammar"], ids=["wheel", "checkout"])
def test_the_package_in_a_zip_file(grammar, tmp_path, folder):
    tree = tmp_path / "tree"
    shutil.copytree(ROOT / "tensorcalc", tree / "tensorcalc", ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copytree(ROOT / "grammar", tree / grammar, dirs_exist_ok=True)
    assert run(tmp_path, shutil.make_archive(tmp_path / "package", "zip", tree)) == "built"
    # pip removes a module's bytecode with it, but any other file would keep the folder importable.
    before = set(files(tree))
    assert run(tmp_path, tree) == "loaded"
    assert {path.suffix for path in set(files(tree)) - before} <= {".pyc"}
