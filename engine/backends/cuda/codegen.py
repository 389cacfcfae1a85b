"""Writes a kernel as CUDA C, with its sizes built in. No atomics are used, so runs repeat exactly."""

from engine.backends.cuda.elementwise import write_map
from engine.backends.cuda.reductions import Reduction
from engine.backends.cuda.tiled_matmul import TiledProduct
from engine.backends.cuda.writer import Function, Writer
from engine.kernels import expr
from engine.kernels.kernel import Kernel

THREADS_WANTED = 2**18  # about as many as a large GPU holds at once


def kernel_function(kernel: Kernel, threads_wanted: int = THREADS_WANTED) -> Function:
    arguments = kernel.buffers  # before the rewrite, which can reorder them
    kernel = kernel.rewrite(expr.fuse_multiply_add)
    writer = Writer(kernel, arguments)
    product = kernel.contraction and TiledProduct(kernel, kernel.contraction, threads_wanted)
    if product and product.is_worth_tiling:
        blocks = product.write(writer)
    elif kernel.reductions:
        blocks = Reduction(writer, threads_wanted).write()
    else:
        blocks = write_map(writer, threads_wanted)
    return writer.function(blocks)
