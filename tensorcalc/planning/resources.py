"""What this machine can do: its memory, and the work that it could ever finish."""

from __future__ import annotations

import math
from decimal import Decimal

from tensorcalc.errors import LimitError
from tensorcalc.language.sizes import total
from tensorcalc.language.statements import Iteration, Routine
from tensorcalc.limits import MOST_AXES, MOST_BYTES
from tensorcalc.planning import rates
from tensorcalc.planning.costs import bytes_of, flops, peak_bytes
from tensorcalc.planning.machine import cores, total_memory
from tensorcalc.planning.plan import Compiled, Plan, Stepped, writes_of

#: Any machine has this much, and need not be asked.
_MODEST_BYTES = 2**25
_SCRATCH_FACTOR = 16
_DAY = 24 * 3600
_MOST_DAYS = 30


def _rate() -> float:
    return rates.CYCLES_PER_SECOND * rates.MULTIPLY_ADDS_PER_CYCLE * cores()


def most_work() -> float:
    """The multiply-adds beyond which a plan is hopeless here."""
    return _rate() * _DAY * _MOST_DAYS


def check_shapes(routine: Routine) -> None:
    """Refuse arrays that NumPy cannot even describe. Other large ones may yet be fused away or sliced."""
    for tensor in (*routine.outputs, *[each for each in routine.tensors if 0 in each.lengths]):
        if len(tensor.shape) > MOST_AXES:
            raise LimitError(
                f"{tensor.name} would have {len(tensor.shape)} axes, and the limit is {MOST_AXES}"
            )
        if math.prod(filter(None, tensor.lengths)) * tensor.dtype.itemsize > MOST_BYTES:
            raise LimitError(
                f"{tensor.name} would have the shape {tensor.lengths}, which spans 2^63 bytes or more"
            )


def is_possible(plan: Plan) -> bool:
    return total(map(flops, plan.steps)) <= most_work()


def surely_fits(plan: Plan) -> bool:
    """Whether there is ample memory and time. Unlike the peak, this compares no tensors with each other."""
    if any([isinstance(step, Stepped | Compiled | Iteration) for step in plan.steps]):
        return peak_bytes(plan) <= total_memory() // _SCRATCH_FACTOR and is_possible(plan)
    held = total(
        map(bytes_of, [*plan.inputs, *[tensor for step in plan.steps for tensor in writes_of(step)]])
    )
    return (held <= _MODEST_BYTES or held <= total_memory() // _SCRATCH_FACTOR) and is_possible(plan)


def free_memory(routine: Routine) -> int:
    """The bytes beside the inputs. Very large inputs are taken to be mapped from files."""
    return total_memory() - min(sum(map(bytes_of, routine.inputs)), total_memory() // 2)


def fits(plan: Plan, routine: Routine) -> bool:
    return surely_fits(plan) or peak_bytes(plan) <= free_memory(routine)


def check_feasible(plan: Plan) -> None:
    """Refuse a plan that cannot finish or cannot fit, before it does any work."""
    if surely_fits(plan):
        return
    results = sum(map(bytes_of, plan.outputs))
    if not is_possible(plan) and results <= total_memory():
        work = Decimal(int(sum(map(flops, plan.steps))))
        cause = (
            f"the program takes {work:.1e} multiply-adds in the best order found, which is "
            f"{work / Decimal(_rate() * _DAY):.1e} days or more on this machine"
        )
        raise LimitError(
            cause, advice="explain shows the cost of each step, and optimize= may find a better order."
        )
    if (needed := peak_bytes(plan)) > total_memory():
        cause = (
            f"the program needs {needed // 10**9:,} GB at once, and no slicing of it fits the "
            f"{total_memory() / 1e9:.1f} GB of this machine"
        )
        raise LimitError(cause, advice=f"Its results alone take {results:,} bytes. explain shows each step.")
