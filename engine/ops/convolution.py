"""Defines convolution in any number of dimensions. Each of its three passes is a contraction."""

import math
from dataclasses import dataclass

from engine.core.dispatch import apply
from engine.core.elementwise import common_dtype
from engine.core.op import Op, Spec
from engine.core.tensor import Node, Tensor
from engine.errors import ShapeError, show_shape
from engine.kernels import expr
from engine.kernels.buffer import Buffer, channels_last, outputs_last
from engine.kernels.dtypes import Shape
from engine.kernels.index import Index, grid, over
from engine.kernels.library_calls import ConvolutionCall, Role
from engine.ops.windows import Spread, Windows, output_sizes, padded, padded_for
from engine.ops.winograd import Winograd
from engine.plan import Program
from engine.plan.cudnn_calls import hand_over_convolution


def _by_library(
    program: Program, finds: Role, windows: Windows, shapes: tuple[Shape, Shape, Shape], *given: Buffer
) -> Buffer | None:
    """Hands a pass to a library, which pads both sides alike. `shapes` are of image, weight and output."""
    image, _, output = shapes
    evenly = [window._replace(after=window.before) for window in windows]
    if tuple(window.count(length) for window, length in zip(evenly, image[2:], strict=True)) != output[2:]:
        return None
    _, stride, dilation, padding, _ = zip(*windows, strict=True)
    return hand_over_convolution(program, ConvolutionCall(finds, *shapes, padding, stride, dilation), *given)


class _Channels:
    """Indexes a weight's first two axes, and the channels that they meet in each group."""

    def __init__(self, weight_shape: Shape, groups: int) -> None:
        outputs, inputs = weight_shape[0] // groups, weight_shape[1]
        group, self.output_in_group, self.input_in_group = over(groups), over(outputs), over(inputs)
        self.output = group * outputs + self.output_in_group
        self.input = group * inputs + self.input_in_group

    def weight(self, taps: list[Index] | tuple[Index, ...]) -> tuple[Index, ...]:
        return (self.output, self.input_in_group, *taps)


@dataclass(frozen=True)
class Convolution(Op):
    windows: Windows
    groups: int

    def infer(self, x: Spec, weight: Spec) -> Spec:
        sizes = output_sizes(x.shape, self.windows)
        kernel = tuple(window.size for window in self.windows)
        if (
            weight.shape[2:] != kernel
            or x.shape[1] != weight.shape[1] * self.groups
            or weight.shape[0] % self.groups
        ):
            raise ShapeError(f"channels that fit a weight of {show_shape(weight.shape)}", [x.shape])
        return Spec((x.shape[0], weight.shape[0], *sizes), common_dtype(self, x, weight))

    def multiply_adds(self, node: Node) -> int:
        return node.output().size * math.prod(node.inputs[1].shape[1:])

    def lower(self, program: Program, x: Buffer, weight: Buffer) -> Buffer:
        sizes = output_sizes(x.shape, self.windows)
        shape = (x.shape[0], weight.shape[0], *sizes)
        if called := _by_library(program, "output", self.windows, (x.shape, weight.shape, shape), x, weight):
            return called
        if self.groups == 1 and (tiled := Winograd(program, self.windows, x.shape, shape)).pays:
            return tiled.convolve(x, weight)
        row, places, taps = over(x.shape[0]), grid(sizes), grid(weight.shape[2:])
        channels = _Channels(weight.shape, self.groups)
        reached = [window.reach(*pair) for window, *pair in zip(self.windows, places, taps, strict=True)]
        product = expr.dot(
            expr.load(padded_for(program, x, self.windows), (row, channels.input, *reached)),
            expr.load(weight, channels.weight(taps)),
            (*taps, channels.input_in_group),
        )
        result = program.buffer(shape, x.dtype, channels_last(len(x.shape)))
        program.write((result, (row, channels.output, *places), product))
        return result

    def gradient(self, node: Node, which: int, grad: Tensor) -> Tensor:
        x, weight = node.inputs
        if which == 0:
            return apply(TransposedConvolution(self.windows, self.groups, x.shape[2:]), grad, weight)
        return apply(ConvolutionWeightGradient(self.windows, self.groups), x, grad)


@dataclass(frozen=True)
class TransposedConvolution(Op):
    """Computes the gradient of a convolution's input, which had the spatial `sizes`."""

    windows: Windows
    groups: int
    sizes: Shape

    def infer(self, y: Spec, weight: Spec) -> Spec:
        return Spec((y.shape[0], weight.shape[1] * self.groups, *self.sizes), common_dtype(self, y, weight))

    def multiply_adds(self, node: Node) -> int:
        return node.inputs[0].size * math.prod(node.inputs[1].shape[1:])

    def lower(self, program: Program, y: Buffer, weight: Buffer) -> Buffer:
        shape = (y.shape[0], weight.shape[1] * self.groups, *self.sizes)
        if called := _by_library(program, "image", self.windows, (shape, weight.shape, y.shape), weight, y):
            return called
        if self.groups == 1 and (tiled := Winograd(program, self.windows, shape, y.shape)).pays:
            return tiled.spread(y, weight)
        spread = Spread(self.windows, self.sizes, y.shape[2:])
        source = padded(program, y, spread.padding)
        result = program.buffer(shape, y.dtype, channels_last(len(shape)))
        row, channels = over(y.shape[0]), _Channels(weight.shape, self.groups)
        for positions, places, taps, summed in spread:
            value = expr.const(0, y.dtype)
            if summed is not None:
                value = expr.dot(
                    expr.load(source, (row, channels.output, *places)),
                    expr.load(weight, channels.weight(taps)),
                    (*summed, channels.output_in_group),
                )
            program.write((result, (row, channels.input, *positions), value))
        return result

    def gradient(self, node: Node, which: int, grad: Tensor) -> Tensor:
        y, weight = node.inputs
        if which == 0:
            return apply(Convolution(self.windows, self.groups), grad, weight)
        return apply(ConvolutionWeightGradient(self.windows, self.groups), grad, y)


@dataclass(frozen=True)
class ConvolutionWeightGradient(Op):
    windows: Windows
    groups: int

    def weight_shape(self, x: Shape, grad: Shape) -> Shape:
        return (grad[1], x[1] // self.groups, *(window.size for window in self.windows))

    def infer(self, x: Spec, grad: Spec) -> Spec:
        return Spec(self.weight_shape(x.shape, grad.shape), x.dtype)

    def lower(self, program: Program, x: Buffer, grad: Buffer) -> Buffer:
        shape = self.weight_shape(x.shape, grad.shape)
        if called := _by_library(program, "weight", self.windows, (x.shape, shape, grad.shape), x, grad):
            return called
        if self.groups == 1 and (tiled := Winograd(program, self.windows, x.shape, grad.shape)).pays:
            return tiled.weight_gradient(x, grad)
        row, places, taps = over(x.shape[0]), grid(grad.shape[2:]), grid(shape[2:])
        channels = _Channels(shape, self.groups)
        reached = [window.reach(*pair) for window, *pair in zip(self.windows, places, taps, strict=True)]
        product = expr.dot(
            expr.load(padded_for(program, x, self.windows), (row, channels.input, *reached)),
            expr.load(grad, (row, channels.output, *places)),
            (row, *places),
        )
        result = program.buffer(shape, x.dtype, program.target.stored_order(shape, outputs_last(len(shape))))
        program.write((result, channels.weight(taps), product))
        return result


def convolution(x: Tensor, weight: Tensor, windows: Windows, groups: int = 1) -> Tensor:
    return apply(Convolution(windows, groups), x, weight)


def transposed_convolution(y: Tensor, weight: Tensor, windows: Windows, groups: int, sizes: Shape) -> Tensor:
    return apply(TransposedConvolution(windows, groups, sizes), y, weight)
