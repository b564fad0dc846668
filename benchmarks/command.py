"""The command line: choose cases and contestants, run them, and write the results."""

import json
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping, Sequence
from dataclasses import asdict, fields, replace
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

from benchmarks import machine
from benchmarks.agreement import DisagreementError
from benchmarks.cases import Case, Contestant, Probe, Race
from benchmarks.harness import Method, run_race
from benchmarks.report import report
from benchmarks.results import SuiteResults
from benchmarks.suites import discover


def main() -> None:
    suites = discover()
    parser = _parser(suites)
    options = parser.parse_args()
    chosen = _choose(parser, options, suites)
    methods = {name: _method(suites[name], options) for name in chosen}
    description = machine.describe()
    title = f"{description['processor']}, {description['threads']} threads"
    print(title)
    print(", ".join(f"{name} {version}" for name, version in description["versions"].items()), flush=True)

    results: dict[str, SuiteResults] = {}
    for name, cases in chosen.items():
        results[name] = _run_suite(name, cases, options.peers, methods[name])
        print(f"\n## {name}\n\n{report(results[name])}", flush=True)
        # Written after each suite, so that an interrupted run keeps what it has measured.
        if options.json:
            measured = {
                suite: {"method": asdict(methods[suite]), **found.as_json()}
                for suite, found in results.items()
            }
            document = {"machine": description, "scale": options.scale, "suites": measured}
            options.json.write_text(json.dumps(document, indent=1) + "\n")
    if options.chart:
        from benchmarks.chart import write_chart

        write_chart(options.chart, results, title)


def _parser(suites: Mapping[str, ModuleType]) -> ArgumentParser:
    parser = ArgumentParser(prog="python -m benchmarks", description="Time tensorcalc and its peers.")
    add = parser.add_argument
    add("suites", nargs="*", metavar="suite", help=f"any of {', '.join(suites)} (default: all)")
    add("-k", "--filter", action="append", default=[], metavar="TEXT", help="a case's name must hold each")
    add("--peers", type=_names, metavar="A,B", help="parts of the names of the peers to run, or none")
    add("--json", type=Path, metavar="FILE", help="write every figure, with the hardware and versions")
    add("--chart", type=Path, metavar="FILE", help="draw the ratios, as .png, .svg or .pdf")
    add("--rounds", type=int, help="turns for each contestant (default: by suite)")
    add("--budget", type=float, help="seconds of timing a case (default: by suite)")
    add("--pause", type=float, help="seconds before each turn (default: by suite)")
    add("--scale", type=float, default=1.0, help="a factor on the long axes of most cases")
    for name, suite in suites.items():
        group = parser.add_argument_group(f"suite {name}", suite.__doc__)
        if hasattr(suite, "add_options"):
            suite.add_options(group)
    return parser


def _method(suite: ModuleType, options: Namespace) -> Method:
    given = {field.name: getattr(options, field.name) for field in fields(Method)}
    changes = {name: value for name, value in given.items() if value is not None}
    return replace(getattr(suite, "METHOD", Method()), **changes)


def _names(text: str) -> list[str]:
    return [] if text == "none" else [name for name in text.split(",") if name]


def _choose(
    parser: ArgumentParser, options: Namespace, suites: Mapping[str, ModuleType]
) -> dict[str, list[Case]]:
    """The cases to run, by suite. Mistakes in the options are found here, before minutes are spent."""
    if unknown := [name for name in options.suites if name not in suites]:
        parser.error(f"no suite is called {unknown[0]}; choose from {', '.join(suites)}")
    if options.rounds is not None and options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if options.chart and not find_spec("matplotlib"):
        parser.error("--chart needs matplotlib")
    for path in (options.json, options.chart):
        if path and not path.parent.is_dir():
            parser.error(f"there is no folder {path.parent}")

    def matches(case: Case) -> bool:
        return all(text in case.name for text in options.filter)

    chosen = {
        name: cases
        for name in options.suites or suites
        if (cases := list(filter(matches, suites[name].cases(options))))
    }
    if not chosen:
        parser.error(f"no case has {' and '.join(map(repr, options.filter))} in its name")
    races = [case for cases in chosen.values() for case in cases if isinstance(case, Race)]
    peers = sorted({each.name for race in races for each in race.contestants if each.role == "peer"})
    for wanted in options.peers or ():
        if peers and not any(wanted in peer for peer in peers):
            parser.error(f"no peer has {wanted!r} in its name; choose from {', '.join(peers)}, or none")
    return chosen


def _run_suite(name: str, cases: Sequence[Case], peers: Sequence[str] | None, method: Method) -> SuiteResults:
    results = SuiteResults()
    for number, case in enumerate(cases, start=1):
        heading = f"{name} {number}/{len(cases)}: {case.name}"
        print(heading, file=sys.stderr, flush=True)
        if isinstance(case, Probe):
            results.figures += case.measure()
        elif contestants := [each for each in case.contestants if _takes_part(each, peers)]:
            try:
                results.outcomes.append(run_race(case, contestants, method, _show_status))
            except DisagreementError as error:
                sys.exit(f"{heading}: {error}")
            finally:
                _show_status("")
    return results


def _takes_part(contestant: Contestant, peers: Sequence[str] | None) -> bool:
    if contestant.role == "peer" and peers is not None and not any(name in contestant.name for name in peers):
        return False
    missing = [module for module in contestant.needs if not find_spec(module)]
    if missing:
        print(f"  skipping {contestant.name}: {missing[0]} is not installed", file=sys.stderr)
    return not missing


def _show_status(status: str) -> None:
    """Overwrite the terminal's last line. A log gets only the names of the cases."""
    if sys.stderr.isatty():
        print(f"\r\x1b[K{status}", end="", file=sys.stderr, flush=True)
