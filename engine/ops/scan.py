"""Makes recurrence one node. A plan holds it as a loop, so nothing grows with the sequence's length."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from engine.core import reduce
from engine.core.body import Body
from engine.core.dispatch import apply, apply_many
from engine.core.elementwise import Add, Elementwise
from engine.core.gradients import backpropagate
from engine.core.op import Op, Spec
from engine.core.shape import Reshape
from engine.core.tensor import Node, Tensor
from engine.errors import EngineError, ShapeError
from engine.kernels import expr
from engine.kernels.buffer import Buffer, row_major
from engine.kernels.expr import Expr
from engine.kernels.index import Index, grid, over
from engine.ops.einsum import Contract
from engine.ops.state import zeros
from engine.plan import Program

TIME_LETTER = "τ"  # no contraction within a step uses it
Finish = Callable[..., Tensor]


@dataclass(frozen=True, eq=False)
class Scan(Op):
    """Runs a step along time. It takes carries, then sequences with time first, then constants.

    Its outputs are the final carries and the step's other results over time. After those come, for its
    gradient alone, the carries that each step was given and the matrix products that it made.
    """

    body: Body
    carries: int
    sequences: int
    reverse: bool

    @cached_property
    def products(self) -> list[Node]:
        """Returns the step's products, each with what is only added to it, so the terms need not be saved."""
        found = [node for node in self.body.nodes if isinstance(node.op, Contract)]
        uses = Counter([*self.body.outputs, *(source for node in self.body.nodes for source in node.inputs)])
        for node in (node for node in self.body.nodes if isinstance(node.op, Add)):
            terms = [x.node for x in node.inputs if uses[x] == 1 and x.shape == node.output().shape]
            if any(term in found for term in terms):
                found = [other for other in found if other not in terms] + [node]
        return found

    @cached_property
    def stacked(self) -> list[Tensor]:
        results, given = self.body.outputs[self.carries :], self.body.inputs[: self.carries]
        return [*results, *given, *(node.output() for node in self.products)]

    def infer(self, *specs: Spec) -> list[Spec]:
        carries, sequences = list(specs[: self.carries]), specs[self.carries : self.carries + self.sequences]
        if len({spec.shape[:1] for spec in sequences}) != 1 or not sequences[0].shape:
            raise ShapeError("one or more sequences of equal length", [spec.shape for spec in sequences])
        if [tensor.spec for tensor in self.body.outputs[: self.carries]] != carries:
            raise EngineError(
                "A scan's step must give its new carries first, with the shapes of the old ones."
            )
        return carries + [
            Spec((sequences[0].shape[0], *tensor.shape), tensor.dtype) for tensor in self.stacked
        ]

    def multiply_adds(self, node: Node) -> int:
        return node.inputs[self.carries].shape[0] * sum(
            inner.op.multiply_adds(inner) for inner in self.body.nodes
        )

    def lower(self, program: Program, *inputs: Buffer) -> list[Buffer]:
        count, body = self.carries, self.body
        sequences, length = inputs[count : count + self.sequences], inputs[count].shape[0]
        # A carry has a slot before each step and one after the last, so that nothing is overwritten.
        histories = [_stack(program, length + 1, carry) for carry in inputs[:count]]
        before, after = (1, 0) if self.reverse else (0, 1)
        for history, start in zip(histories, inputs, strict=False):
            _put(program, history, Index(offset=length * before), start)

        known = dict(zip(body.inputs[count:], sequences, strict=False))
        windows = {
            **{tensor: (history, after) for tensor, history in zip(body.outputs, histories, strict=False)},
            **{tensor: (history, before) for tensor, history in zip(body.inputs, histories, strict=False)},
        }
        fresh = [
            tensor for tensor in dict.fromkeys(self.stacked) if tensor not in known and tensor not in windows
        ]
        with program.loop(length) as done:
            time = done * -1 + (length - 1) if self.reverse else done
            given = [_take(program, h, time + before) for h in histories] + [
                _take(program, s, time) for s in sequences
            ]
            results = body.lower(program, [*given, *inputs[len(given) :]], [*body.outputs[:count], *fresh])
            for history, result in zip(histories, results, strict=False):
                _put(program, history, time + after, result)
            for tensor, result in zip(fresh, results[count:], strict=True):
                known[tensor] = _stack(program, length, result)
                _put(program, known[tensor], time, result)

        for tensor, (history, shift) in windows.items():
            times, within = over(length), grid(history.shape[1:])
            known[tensor] = program.compute((times, *within), expr.load(history, (times + shift, *within)))
        finals = [_take(program, history, Index(offset=length * after)) for history in histories]
        return finals + [known[tensor] for tensor in self.stacked]

    def gradients(
        self, node: Node, grads: Sequence[Tensor | None], wanted: Sequence[bool]
    ) -> list[Tensor | None]:
        return _Backward(self, node, grads, wanted).run()


def _stack(program: Program, length: int, like: Buffer) -> Buffer:
    return program.buffer((length, *like.shape), like.dtype, row_major(len(like.shape) + 1))


def _take(program: Program, stack: Buffer, time: Index) -> Buffer:
    within = grid(stack.shape[1:])
    return program.compute(within, expr.load(stack, (time, *within)))


def _put(program: Program, stack: Buffer, time: Index, value: Buffer) -> None:
    within = grid(value.shape)
    program.write((stack, (time, *within), expr.load(value, within)))


class Recalled(Elementwise):
    """Gives the value that was saved, with the gradient of the one that would compute it again."""

    def formula(self, saved: Expr, recomputed: Expr) -> Expr:
        return saved

    def partial(self, which: int, grad: Tensor, inputs: Sequence[Tensor], output: Tensor) -> Tensor | None:
        return grad if which else None


class _Backward:
    """Builds a scan the other way, whose step replays the forward one and differentiates it."""

    def __init__(self, op: Scan, node: Node, grads: Sequence[Tensor | None], wanted: Sequence[bool]) -> None:
        self.op, self.node, self.wanted = op, node, wanted
        self.results = len(op.body.outputs)
        if any(grads[self.results :]):
            raise EngineError("A scan has no second derivative.")
        self.carry_grads = [grad or zeros(*node.specs[n]) for n, grad in enumerate(grads[: op.carries])]  # type: ignore[misc]
        self.result_grads = {
            n: grad for n in range(op.carries, self.results) if (grad := grads[n]) is not None
        }
        # For each input that has a gradient: how to make it from what the steps gave.
        self.finishes: dict[int, tuple[Finish, slice]] = {}

    def run(self) -> list[Tensor | None]:
        op, inputs = self.op, self.node.inputs
        first_constant = op.carries + op.sequences
        sequences = [
            *self.node.outputs[self.results :],
            *self.result_grads.values(),
            *inputs[op.carries : first_constant],
        ]
        finals, stacks = scan(
            self._step, self.carry_grads, sequences, inputs[first_constant:], reverse=not op.reverse
        )
        found: dict[int, Tensor] = dict(enumerate(finals))
        found |= {which: finish(*stacks[places]) for which, (finish, places) in self.finishes.items()}
        return [found.get(which) if is_wanted else None for which, is_wanted in enumerate(self.wanted)]

    def _step(self, *arguments: Tensor) -> list[Tensor]:
        op, rest = self.op, iter(arguments)
        carry_grads, carries = ([next(rest) for _ in range(op.carries)] for _ in range(2))
        saved = {product: next(rest) for product in op.products}
        grads = dict(enumerate(carry_grads)) | {number: next(rest) for number in self.result_grads}
        inputs = [*carries, *rest]
        outputs = op.body.replay(
            inputs, lambda node, value: apply(Recalled(), saved[node], value) if node in saved else value
        )
        seeds: dict[Tensor, Tensor] = {}
        for number, grad in grads.items():
            seeds[outputs[number]] = seeds[outputs[number]] + grad if outputs[number] in seeds else grad

        sources = [which for which, is_wanted in enumerate(self.wanted) if is_wanted or which < op.carries]
        found = dict(zip(sources, backpropagate(seeds, [inputs[which] for which in sources]), strict=True))
        stacked: list[Tensor] = []
        for which, source_grad in found.items():
            if which >= op.carries and source_grad is not None:
                finish, parts = self._after_the_loop(
                    source_grad, is_constant=which >= op.carries + op.sequences
                )
                self.finishes[which] = finish, slice(len(stacked), len(stacked) + len(parts))
                stacked += parts
        return [found[n] or zeros(*carries[n].spec) for n in range(op.carries)] + stacked

    def _after_the_loop(self, grad: Tensor, *, is_constant: bool) -> tuple[Finish, Sequence[Tensor]]:
        """Returns how to make an input's gradient from stacks over time, and what each step puts on them.

        A weight's is one large product, and a bias's one sum. In each step they would be small, and would
        need every row.
        """
        if not is_constant:
            return lambda stack: stack, [grad]
        maker = grad.node
        while maker and isinstance(maker.op, Reshape):
            maker = maker.inputs[0].node
        if maker and isinstance(product := maker.op, Contract):
            over_time = Contract(TIME_LETTER + product.left, TIME_LETTER + product.right, product.result)
            return lambda *stacks: apply(over_time, *stacks).reshape(grad.shape), maker.inputs
        if maker and isinstance(maker.op, reduce.Sum):
            axes = [0, *(axis + 1 for axis in maker.op.axes)]
            return lambda stack: reduce.sum(stack, axes).reshape(grad.shape), maker.inputs
        return lambda stack: reduce.sum(stack, 0), [grad]


def scan(
    step: Callable[..., Sequence[Tensor]],
    carries: Sequence[Tensor],
    sequences: Sequence[Tensor],
    constants: Sequence[Tensor] = (),
    reverse: bool = False,
) -> tuple[list[Tensor], list[Tensor]]:
    """Calls `step(*carries, *slices, *constants)` along the first axis of the sequences.

    It gives new carries and then any results. This gives the last carries, and each result stacked over time.
    """
    slices = [Spec(sequence.shape[1:], sequence.dtype) for sequence in sequences]
    body = Body.trace(
        step, [*(carry.spec for carry in carries), *slices, *(constant.spec for constant in constants)]
    )
    if any(isinstance(node.op, Scan) for node in body.nodes):
        raise EngineError("A scan's step cannot hold another scan.")
    outputs = apply_many(Scan(body, len(carries), len(sequences), reverse), *carries, *sequences, *constants)
    return outputs[: len(carries)], outputs[len(carries) : len(body.outputs)]
