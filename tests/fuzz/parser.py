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
from tests.cases.julia import CONTRACTIONS, TULLIO_SPELLINGS
from tests.generators import generate
from tests.notation import test_random_text

_LOOPS_AND_DEFINITIONS = [
    "for t in range(3):\n    x[i] := A[i,j]*x[j]",
    "for t in range(1, n):\n    h[t,i] = tanh(h[t-1,i] + x[t,i])",
    "s := 0.0\nfor t in range(9):\n    s := s + sum[i](x[i]^2)\n    if s > 3: break\nreturn s",
    "for a in range(2):\n    for b in range(a):\n        T[a,b] += T[a-1,b]*w[b]",
    "f(u) := u^2 + 1\ny[i] := f(x[i])*f(A[i,i])",
    "def step(v, M):\n    w[i] := M[i,j]*v[j]\n    return w\nfor t in range(2):\n    x := step(x, A)",
]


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
        *[f"@tullio {statement}" for statement in TULLIO_SPELLINGS.values()],
        *[statement for statement, _, _ in CONTRACTIONS],
        *_LOOPS_AND_DEFINITIONS,
        "ij,jk->ik",
        "...ii",
        "y[i] := x[i+9223372036854775807*k]*w[k]",
    ]
    words = [
        *test_random_text.SCRAPS,
        *test_random_text.SUBSCRIPTS,
        *CALLABLE,
        *MATRIX_FUNCTIONS,
        *["for t in range(", "\n    ", "if ", ": break", "def ", "return ", "reversed(", "given "],
        *["@tullio ", "@tensor ", "@einsum ", "begin\n", "end", " in 1:", " ? ", " : ", "÷", "init=", "pad="],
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
