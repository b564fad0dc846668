"""The function that is being written: its numbers, its memory, and its loops."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tensorcalc.language.expressions import INTEGER, DType, Tensor
from tensorcalc.language.sizes import is_symbolic, same, solved, source, substituted
from tensorcalc.planning.costs import bytes_of
from tensorcalc.planning.plan import Strides, dense_strides
from tensorcalc.targets.cpu.kernels import complexes
from tensorcalc.targets.cpu.kernels.builder import Builder, Operand
from tensorcalc.targets.cpu.kernels.complexes import Value
from tensorcalc.targets.cpu.kernels.memory import Arguments, Run
from tensorcalc.targets.cpu.kernels.vectors import Vector

#: Code is written for the exact length of an index up to here, and for any length beyond.
_LONGEST_EXACT = 64
#: A tensor up to this size lies on the stack, from where LLVM moves what it can into registers.
_MOST_STACK_BYTES = 2**12


class Site(NamedTuple):
    """Where a tensor lies."""

    pointer: Operand
    strides: Strides


@dataclass(slots=True)
class Draft:
    vector_bytes: int
    arguments: Arguments = field(default_factory=lambda: Arguments(Builder()))
    #: What each parameter points to: a tensor of the plan, or that many bytes of scratch memory.
    parameters: list[Tensor | int] = field(default_factory=list)
    #: The step of the innermost recurrence that is being written, and 1 or -1 for the way that it counts.
    moving: tuple[Tensor, int] | None = None
    #: The carried scalars whose product with something may be fused with a sum.
    fusable: Collection[Tensor] = ()
    _lengths: dict[str, int] = field(default_factory=dict)
    _sizes: dict[int, int] = field(default_factory=dict)

    @property
    def builder(self) -> Builder:
        return self.arguments.builder

    def fix(self, lengths: Iterable[int]) -> None:
        """Tie the code to those of the lengths that are short."""
        short = [(each, int(each)) for each in lengths if is_symbolic(each) and each <= _LONGEST_EXACT]
        self._lengths, self._sizes = {source(each): value for each, value in short}, solved(short)

    def exact(self, number: int) -> int:
        """The number as an int if the code is tied to it, or else as a formula."""
        return (
            self._lengths.get(source(number)) or substituted(number, self._sizes)
            if is_symbolic(number)
            else number
        )

    def integer(self, number: int) -> Vector:
        number = self.exact(number)
        if is_symbolic(number):
            return self.arguments.number(source(number), number)
        return Vector.constant(self.builder, number, INTEGER)

    def parameter(self, what: Tensor | int) -> Operand:
        self.parameters.append(what)
        return f"%a{len(self.parameters) - 1}"

    def is_small(self, tensor: Tensor) -> bool:
        count = self.exact(bytes_of(tensor))
        return not is_symbolic(count) and count <= _MOST_STACK_BYTES

    def scratch(self, tensor: Tensor) -> Site:
        if self.is_small(tensor):
            pointer = self.builder.at_entry(f"alloca [{self.exact(bytes_of(tensor))} x i8], align 64")
        else:
            pointer = self.parameter(bytes_of(tensor))
        return Site(pointer, dense_strides(tensor.lengths))

    def run(
        self,
        site: Site,
        dtype: DType,
        offset: Vector | int = 0,
        move: int = 0,
        shape: tuple[int, int] = (1, 1),
    ) -> Run:
        """The entries from `offset` on, `move` apart, for `shape[1]` registers of `shape[0]` lanes."""
        start = Run(self.arguments, site.pointer, dtype).advanced(
            self.integer(offset) if not isinstance(offset, Vector) else offset
        )
        return Run(self.arguments, start, dtype, self.exact(move), *shape)

    def repeat(
        self, count: int, carried: Sequence[Value], body: Callable[[Vector, list[Value]], Sequence[Value]]
    ) -> list[Value]:
        """A loop over `range(count)`. The values that it carries keep their shapes."""
        if (count := self.exact(count)) <= 1:
            return list(body(self.integer(0), list(carried)) if count == 1 else carried)
        return self.loop(self.integer(count), carried, body)

    def loop(
        self, count: Vector, carried: Sequence[Value], body: Callable[[Vector, list[Value]], Sequence[Value]]
    ) -> list[Value]:
        """The same, for a count of 1 or more that is computed."""

        def one_pass(number: Operand, operands: list[Operand]) -> list[Operand]:
            values = body(
                Vector(self.builder, INTEGER, 1, (number,)), complexes.from_registers(carried, operands)
            )
            return complexes.operands(values, carried)

        results = self.builder.loop("0", count.operand, "1", complexes.registers(carried), one_pass)
        return complexes.from_registers(carried, results)

    def for_each(
        self, counts: Sequence[int], body: Callable[[list[Vector]], object], outer: Sequence[Vector] = ()
    ) -> None:
        """A nest of loops that carries nothing."""

        def deeper(number: Vector, _: list[Value]) -> list[Value]:
            self.for_each(counts[1:], body, [*outer, number])
            return []

        if counts:
            self.repeat(counts[0], [], deeper)
        else:
            body(list(outer))

    def offset(self, positions: Sequence[Vector], strides: Strides) -> Vector:
        return sum(
            [each * self.integer(stride) for each, stride in zip(positions, strides, strict=False)],
            self.integer(0),
        )

    def copy(self, tensor: Tensor, source: Site, target: Site) -> None:
        if source.pointer == target.pointer or 0 in tensor.lengths:
            return
        if all(map(same, source.strides, target.strides)) and all(
            map(same, target.strides, dense_strides(tensor.lengths))
        ):
            count = ("i64", self.integer(bytes_of(tensor)).operand)
            self.builder.call(
                "llvm.memcpy.p0.p0.i64",
                "void",
                ("ptr", target.pointer),
                ("ptr", source.pointer),
                count,
                ("i1", "false"),
            )
            return

        def one_entry(positions: list[Vector]) -> None:
            old, new = (
                self.run(each, tensor.dtype, self.offset(positions, each.strides))
                for each in (source, target)
            )
            new.write(old.read(pure=False))

        self.for_each(tensor.lengths, one_entry)

    def clear(self, tensor: Tensor, site: Site) -> None:
        count = ("i64", self.integer(bytes_of(tensor)).operand)
        self.builder.call(
            "llvm.memset.p0.i64", "void", ("ptr", site.pointer), ("i8", "0"), count, ("i1", "false")
        )

    def module(self) -> str:
        """A kernel that calls the function. Its parameters never overlap, so values stay in registers."""
        names = [f"%a{number}" for number in range(len(self.parameters))]
        lines = [
            f"%p{number} = getelementptr ptr, ptr %arrays, i64 {number}\n{name} = load ptr, ptr %p{number}"
            for number, name in enumerate(names)
        ]
        body = self.builder.module(["noalias %numbers", "%state", *[f"noalias {name}" for name in names]])
        return "\n".join(
            [
                body.replace("define void @kernel", "define internal void @body", 1).replace(
                    "nounwind {", "nounwind noinline {", 1
                ),
                "define void @kernel(ptr %numbers, ptr %state, ptr %room, ptr %arrays) nounwind {",
                *lines,
                f"call void @body({', '.join([f'ptr {name}' for name in ('%numbers', '%state', *names)])})",
                "ret void\n}",
            ]
        )
