"""Fuzzes the parser, and what follows it, with atheris."""

import argparse
import os
import random
import sys
import tempfile
import time
import traceback
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["tensorcalc.notation", "tensorcalc.binding"]):
    from tests.fuzz.texts import check

from tensorcalc.language.matrix_functions import MATRIX_FUNCTIONS
from tensorcalc.notation.words import CALLABLE
from tests.generators import generate
from tests.notation import test_random_text


def searcher(minutes):
    """The function to fuzz. It shows each place that fails once, and goes on until the time is up."""
    end, places, count = time.monotonic() + 60 * minutes, set(), 0

    def one_text(data):
        nonlocal count
        text, count = data.decode(errors="replace"), count + 1
        try:
            check(text)
        except Exception as error:
            place = type(error), *traceback.extract_tb(error.__traceback__)[-1][:2]
            if place not in places:
                print(f"FAULT on {text!r}\n{traceback.format_exc(-4)}", flush=True)
            places.add(place)
        if time.monotonic() > end:
            print(f"{count} texts: {len(places)} faults", flush=True)
            os._exit(bool(places))  # libFuzzer would take an exception for a crash

    return one_text


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=15)
    minutes = parser.parse_args().minutes
    rng = random.Random(0)
    texts = [test_random_text.program(rng) for _ in range(100)]
    texts += [generate(seed, statements=(1, 1))[0] for seed in range(50)]
    texts += [
        *[row.example for row in MATRIX_FUNCTIONS.values()],
        "ij,jk->ik",
        "...ii",
        "y[i] := x[i+9223372036854775807*k]*w[k]",
    ]
    words = [
        *test_random_text.SCRAPS,
        *test_random_text.SUBSCRIPTS,
        *CALLABLE,
        *MATRIX_FUNCTIONS,
        "9999999999",
    ]
    with tempfile.TemporaryDirectory() as folder:
        corpus, dictionary = Path(folder, "corpus"), Path(folder, "words")
        corpus.mkdir()
        for number, text in enumerate(texts):
            (corpus / str(number)).write_text(text, encoding="utf-8")
        spelled = ["".join(f"\\x{byte:02x}" for byte in word.encode(errors="ignore")) for word in words]
        dictionary.write_text("".join(f'"{word}"\n' for word in spelled if word))
        options = [f"-dict={dictionary}", "-max_len=300", "-timeout=30", "-rss_limit_mb=4096", "-verbosity=0"]
        atheris.Setup([sys.argv[0], *options, str(corpus)], searcher(minutes))
        atheris.Fuzz()


if __name__ == "__main__":
    main()
