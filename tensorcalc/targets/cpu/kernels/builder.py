"""Writes one LLVM function as text. No text of the user's ever reaches it: every name is a number.

An instruction without effects is written once, outside every loop that it does not depend on. So the
function needs no optimisation pass before code generation, which keeps compiling fast.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeVar

#: The name of a register, or a literal.
Operand: TypeAlias = str
#: A type and an operand of it.
Typed: TypeAlias = tuple[str, Operand]
_Result = TypeVar("_Result")
KERNEL_PARAMETERS = ("%numbers", "%state", "%room", "%arrays")


@dataclass(slots=True)
class _Region:
    label: str  # of the block that is being written
    floor: int  # nothing moves out further than this depth
    lines: list[str] = field(default_factory=list)
    known: dict[Hashable, Any] = field(default_factory=dict)


class Builder:
    def __init__(self) -> None:
        self._regions = [_Region("entry", 0)]
        self._prologue = ["entry:"]
        self._depths: dict[Operand, int] = {}
        self._count = 0
        self._declarations: dict[str, None] = {}

    def _name(self, prefix: str) -> str:
        self._count += 1
        return f"{prefix}{self._count}"

    def _register(self, depth: int) -> Operand:
        register = self._name("%v")
        self._depths[register] = depth
        return register

    def depth_of(self, operands: Iterable[Operand]) -> int:
        """The outermost depth at which all of `operands` exist."""
        return max([self._regions[-1].floor, *[self._depths.get(operand, 0) for operand in operands]])

    def pure(self, instruction: str, *operands: Operand) -> Operand:
        """The result of an instruction that cannot trap, and reads no memory that the function writes."""
        depth = self.depth_of(operands)
        region = self._regions[depth]
        if instruction not in region.known:
            region.known[instruction] = register = self._register(depth)
            region.lines.append(f"{register} = {instruction}")
        known: Operand = region.known[instruction]
        return known

    def ordered(self, instruction: str) -> Operand:
        """The result of an instruction that stays where it is written."""
        register = self._register(len(self._regions) - 1)
        self.effect(f"{register} = {instruction}")
        return register

    def effect(self, instruction: str) -> None:
        self._regions[-1].lines.append(instruction)

    def at_entry(self, instruction: str) -> Operand:
        register = self._register(0)
        self._prologue.append(f"{register} = {instruction}")
        return register

    def call(self, name: str, result: str, *arguments: Typed, pure: bool = True) -> Operand:
        """Call an intrinsic, or a function of the process."""
        self.declare(f"declare {result} @{name}({', '.join(kind for kind, _ in arguments)})")
        instruction = f"call {result} @{name}({', '.join(map(' '.join, arguments))})"
        if result == "void":
            self.effect(instruction)
            return ""
        return (
            self.pure(instruction, *[operand for _, operand in arguments])
            if pure
            else self.ordered(instruction)
        )

    def once(self, key: Hashable, operands: Iterable[Operand], write: Callable[[], _Result]) -> _Result:
        """Like `pure`, for a computation with loops or branches, which depends on `operands` alone."""
        depth = self.depth_of(operands)
        known = self._regions[depth].known
        if key not in known:
            inner = self._regions[depth + 1 :]
            del self._regions[depth + 1 :]
            known[key] = write()
            self._regions += inner
        result: _Result = known[key]
        return result

    @contextmanager
    def _region(self, sealed: bool) -> Iterator[_Region]:
        depth, label = len(self._regions), self._name("b")
        region = _Region(label, depth if sealed else self._regions[-1].floor, [f"{label}:"])
        self._regions.append(region)
        yield region
        self._regions.pop()

    def _continue_at(self, label: str, lines: Iterable[str]) -> None:
        region = self._regions[-1]
        region.lines += [*lines, f"{label}:"]
        region.label = label

    def repeat(
        self, carried: Sequence[Typed], body: Callable[[list[Operand]], tuple[Operand, list[Operand]]]
    ) -> list[Operand]:
        """A loop that runs at least once. `body` returns whether to go on, and the next carried values."""
        depth = len(self._regions)
        with self._region(sealed=False) as region:
            head = region.label
            registers = [self._register(depth) for _ in carried]
            again, results = body(registers)
        before, after = self._regions[-1].label, self._name("b")
        region.lines[1:1] = [
            f"{register} = phi {kind} [{first}, %{before}], [{result}, %{region.label}]"
            for register, (kind, first), result in zip(registers, carried, results, strict=True)
        ]
        self._continue_at(
            after, [f"br label %{head}", *region.lines, f"br i1 {again}, label %{head}, label %{after}"]
        )
        return [
            self._phi(kind, [(result, region.label)])
            for (kind, _), result in zip(carried, results, strict=True)
        ]

    def loop(
        self,
        start: Operand,
        stop: Operand,
        step: Operand,
        carried: Sequence[Typed],
        body: Callable[[Operand, list[Operand]], list[Operand]],
    ) -> list[Operand]:
        """A counted loop over a range that is not empty."""

        def counted(registers: list[Operand]) -> tuple[Operand, list[Operand]]:
            results = body(registers[0], registers[1:])
            following = self.ordered(f"add nsw i64 {registers[0]}, {step}")
            return self.ordered(f"icmp slt i64 {following}, {stop}"), [following, *results]

        return self.repeat([("i64", start), *carried], counted)[1:]

    def branch(
        self,
        condition: Operand,
        kinds: Sequence[str],
        usual: Callable[[], list[Operand]],
        rare: Callable[[], list[Operand]],
        is_biased: bool = True,
    ) -> list[Operand]:
        """The values, of types `kinds`, that `usual` writes if `condition` holds, and else `rare`."""
        after = self._name("b")
        heads, lines, arrivals = [], [], []
        for write in (usual, rare):
            with self._region(sealed=True) as region:
                heads.append(region.label)
                arrivals.append((write(), region.label))
            lines += [*region.lines, f"br label %{after}"]
        self._continue_at(
            after,
            [f"br i1 {condition}, label %{heads[0]}, label %{heads[1]}{', !prof !0' * is_biased}", *lines],
        )
        return [
            self._phi(kind, [(values[n], label) for values, label in arrivals])
            for n, kind in enumerate(kinds)
        ]

    def either(
        self,
        condition: Operand,
        usual: Callable[[], object],
        rare: Callable[[], object] = list,
        is_biased: bool = True,
    ) -> None:
        """A branch that gives no values."""

        def written(write: Callable[[], object]) -> list[Operand]:
            write()
            return []

        self.branch(condition, [], lambda: written(usual), lambda: written(rare), is_biased)

    def _phi(self, kind: str, arrivals: Sequence[tuple[Operand, str]]) -> Operand:
        return self.ordered(f"phi {kind} {', '.join(f'[{value}, %{label}]' for value, label in arrivals)}")

    def leave_if(self, condition: Operand) -> None:
        after = self._name("b")
        self._continue_at(after, [f"br i1 {condition}, label %leave, label %{after}"])

    def leave_if_stopped(self, frame: Operand = "%state") -> None:
        """The first word of the run's frame is set when the caller has been interrupted."""
        self.leave_if(self.ordered(f"icmp ne i64 {self.ordered(f'load volatile i64, ptr {frame}')}, 0"))

    def word(self, table: Operand, kind: str, number: int) -> Operand:
        """From a parameter that points to words which never change."""
        return self.pure(f"load {kind}, ptr {self.pure(f'getelementptr i64, ptr {table}, i64 {number}')}")

    def declare(self, declaration: str) -> None:
        self._declarations[declaration] = None

    def module(self, parameters: Sequence[Operand] = KERNEL_PARAMETERS) -> str:
        """The module that defines `@kernel`, all of whose parameters are pointers."""
        return "\n".join(
            [
                f"define void @kernel({', '.join(f'ptr {name}' for name in parameters)}) nounwind {{",
                *self._prologue,
                *self._regions[0].lines,
                "br label %leave\nleave:\nret void\n}",
                *self._declarations,
                '!0 = !{!"branch_weights", i32 1000, i32 1}',
            ]
        )
