"""Whole jobs in new processes, planning and compiling included: with an empty code cache, and run again."""

from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from statistics import median

from benchmarks.cases import OURS, Call, Contestant, Figure, Probe, Race
from benchmarks.harness import Method
from benchmarks.jobs import contractors, overheads, whole
from benchmarks.processes import in_fresh_process, second_runs

METHOD = Method(rounds=3, budget=60)

PEERS = {
    "numpy.tensordot": contractors.with_tensordot,
    "opt_einsum": contractors.with_opt_einsum,
    "torch": contractors.with_torch,
}

#: Each job's name and peers, and its targets with an empty cache and in a second run.
JOBS = [
    ("DMRG", whole.ground_state, PEERS, 0.8, 1.2),
    ("TEBD", whole.real_time, PEERS, 0.8, 1.0),
    ("30 bond lengths", whole.bond_lengths, PEERS, None, 1.0),
    ("300 small shapes", whole.small_shapes, PEERS, None, None),
    ("300 small shapes against opt_einsum", whole.small_shapes, ["opt_einsum"], 3.0, 3.0),
]

NEW_SIZES_LIMIT_SECONDS = 100e-6
PLANNING_LIMIT_SECONDS = 1e-3
FIRST_CALL_LIMIT_SECONDS = 0.1


def _first_runs(function: Callable, *arguments: object) -> Call:
    return partial(in_fresh_process, function, *arguments)


def cases(options: Namespace) -> Iterator[Race | Probe]:
    for name, job, peers, *targets in JOBS:
        rivals = [
            Contestant(
                peer,
                partial(_first_runs, whole.timed, job, PEERS[peer], options.scale),
                needs=[peer.partition(".")[0]],
                times_itself=True,
            )
            for peer in peers
        ]
        for run, runs, target in zip(
            ("empty cache", "second run"), (_first_runs, second_runs), targets, strict=True
        ):
            prepare = partial(runs, whole.timed, job, whole.with_tensorcalc, options.scale)
            ours = Contestant(OURS, prepare, role="ours", times_itself=True)
            yield Race(f"{name}, {run}", dict, [ours, *rivals], {"target": target} if target else {})

    def probe(name: str, limit: float | None, runs: Callable[..., Call], *work: object) -> Probe:
        def measure() -> list[Figure]:
            run = runs(*work)
            return [Figure(name, median(run() for _ in range(options.rounds or METHOD.rounds)), "s", limit)]

        return Probe(name, measure)

    for kind in overheads.KINDS:
        name = f"new sizes, beyond a repeated call: {kind}"
        yield probe(name, NEW_SIZES_LIMIT_SECONDS, _first_runs, overheads.new_sizes, kind)
    yield probe("planning a statement", PLANNING_LIMIT_SECONDS, _first_runs, overheads.planning_a_statement)
    name, work = "first call of a loop kernel, beyond a repeated call", (overheads.first_call, "loop kernel")
    yield probe(f"{name}: empty cache", None, _first_runs, *work)
    yield probe(f"{name}: second run", FIRST_CALL_LIMIT_SECONDS, second_runs, *work)
