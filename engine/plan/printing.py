"""Writes a plan as text that a person can read."""

from collections import Counter
from collections.abc import Iterator

from engine.errors import show_shape
from engine.kernels.buffer import Buffer, View
from engine.kernels.dtypes import BFLOAT16
from engine.kernels.expr import REDUCTIONS, Expr
from engine.kernels.index import Index, Loop
from engine.kernels.kernel import Kernel
from engine.kernels.plan import Plan

INFIX = {"add": "+", "sub": "-", "mul": "*", "div": "/", "lt": "<", "le": "<=", "eq": "=="}


def describe(plan: Plan) -> str:
    buffers = dict.fromkeys(buffer for kernel in plan.kernels for buffer in kernel.buffers)
    names = {buffer: f"b{number}" for number, buffer in enumerate(buffers)}
    shared = f" in {len(plan.launches)} launches" * (len(plan.launches) < len(plan.kernels))
    lines = [f"{len(plan.kernels)} kernels{shared} over an arena of {plan.arena_bytes:,} bytes", ""]
    for buffer, name in names.items():
        where = "external" if buffer.external else f"at {plan.offsets[buffer]:,}"
        dtype = "bfloat16" if buffer.dtype == BFLOAT16 else buffer.dtype
        lines.append(
            f"{name}: {dtype} {show_shape(buffer.shape)} order {buffer.order} {where}  {buffer.name}"
        )
    for launch in plan.launches:
        lines += ["", f"In one launch, {launch[0]} to {launch[-1]}:"] if len(launch) > 1 else [""]
        lines += [
            line for number in launch for line in _KernelText(plan.kernels[number], names).lines(number)
        ]
    return "\n".join(lines)


class _KernelText:
    def __init__(self, kernel: Kernel, buffers: dict[Buffer, str]) -> None:
        self.kernel, self.buffers = kernel, buffers
        self.loops: dict[Loop, str] = {}
        self.named: dict[Expr, str] = {}

    def lines(self, number: int) -> Iterator[str]:
        kernel = self.kernel
        if kernel.time:
            self.loops[kernel.time] = "t"
        within = f" within t<{kernel.time.size}" if kernel.time else ""
        within += f" by a library in {kernel.library}" if kernel.library else ""
        yield f"{number}. {kernel.kind} {kernel.label} {self._ranges(kernel.loops)}{within}"
        uses = Counter([arg for node in kernel.nodes for arg in node.args] + kernel.values)
        for node in kernel.nodes:
            if node.args and uses[node] > 1:
                yield f"    v{len(self.named)} = {self._value(node)}"
                self.named[node] = f"v{len(self.named)}"
        for store in kernel.stores:
            yield f"    {self._view(store.view)} = {self._value(store.value)}"

    def _ranges(self, loops: tuple[Loop, ...]) -> str:
        return "[" + ", ".join(f"{self._loop(loop)}<{loop.size}" for loop in loops) + "]"

    def _loop(self, loop: Loop) -> str:
        return self.loops.setdefault(loop, f"i{len(self.loops)}")

    def _index(self, index: Index) -> str:
        terms = [self._loop(loop) + (f"*{step}" if step != 1 else "") for loop, step in index.terms]
        return " + ".join(terms + [str(index.offset)] * (index.offset != 0 or not terms))

    def _view(self, view: View, lookup: str = "") -> str:
        return f"{self.buffers[view.buffer]}[{lookup}{self._index(view.address)}]"

    def _value(self, node: Expr) -> str:
        if node in self.named:
            return self.named[node]
        args = [self._value(arg) for arg in node.args]
        if node.op == "const":
            return f"{node.detail:.6g}"
        if node.op == "index":
            return f"({self._index(node.detail)})"
        if node.op == "load":
            return self._view(node.view, f"{args[0]}*{node.view.lookup_stride} + " if args else "")
        if node.op in INFIX:
            return f"({args[0]} {INFIX[node.op]} {args[1]})"
        if node.op == "call":
            return f"{node.detail}({', '.join(self.buffers[arg.view.buffer] for arg in node.args)})"
        name = node.dtype.name if node.op == "cast" else node.op
        return f"{name}{self._ranges(node.detail) if node.op in REDUCTIONS else ''}({', '.join(args)})"
