"""What is kept on disk from one process to the next. Losing any of it costs only time."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from tensorcalc.forks import LOADING

#: Part of every key. The build reads the package's version from here.
VERSION = "0.2.0"
#: For each kind of content. Beyond it, what was used longest ago goes.
MOST_BYTES = 64 * 2**20


def cache_folder() -> Path | None:
    """The folder of the cache, which may not exist yet. None: nothing is to be kept."""
    chosen = os.environ.get("TENSORCALC_CACHE")
    if chosen is not None:
        return None if chosen.strip().lower() in ("", "off") else Path(os.path.expanduser(chosen))
    with LOADING:
        from platformdirs import user_cache_path

    # A user with no home gets an error, or a path that begins with `~`.
    with suppress(RuntimeError):
        folder = user_cache_path("tensorcalc", appauthor=False)
        return folder if folder.is_absolute() else None
    return None


def fetch(kind: str, key: bytes) -> bytes | None:
    """What this user stored under `key`, if it is intact. The key holds all that the content depends on."""
    if path := _path(kind, key):
        with suppress(OSError), path.open("rb") as file:
            # The content may be run, so another user's file is never trusted.
            is_ours = os.name == "nt" or os.fstat(file.fileno()).st_uid == os.geteuid()
            seal, content = file.read(sha256().digest_size), file.read()
            if is_ours and seal == sha256(key + content).digest():
                with suppress(OSError):
                    os.utime(path)
                return content
    return None


def store(kind: str, key: bytes, content: bytes) -> None:
    """Keep `content` if that is possible. A reader sees the whole of one writer's file, or none."""
    from tempfile import TemporaryDirectory

    if path := _path(kind, key):
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            with TemporaryDirectory(dir=path.parent) as scratch:
                written = Path(scratch, path.name)
                written.touch(0o600)
                written.write_bytes(sha256(key + content).digest() + content)
                written.replace(path)
            # Listing the folder takes a while, so one key in 32 does it.
            if int(path.name, 16) % 32 == 0:
                _trim(path.parent)


def _trim(folder: Path) -> None:
    files = []
    for entry in os.scandir(folder):
        # The folder may be one that the user keeps other things in, and other processes trim it too.
        with suppress(OSError):
            if re.fullmatch("[0-9a-f]{64}", entry.name):
                files.append((entry.stat().st_mtime, entry.stat().st_size, entry.path))
    total = 0
    for _, size, path in sorted(files, reverse=True):
        total += size
        if total > MOST_BYTES:
            Path(path).unlink(missing_ok=True)


def _path(kind: str, key: bytes) -> Path | None:
    folder = cache_folder()
    return folder and folder / kind / sha256(key).hexdigest()
