"""From lowered kernels to a plan: layouts, fusion, placement. It sees kernels, never ops."""

from engine.kernels.plan import Plan, Target
from engine.plan.arena import pack_arena
from engine.plan.fusion import fuse
from engine.plan.layout import choose_layouts, pack_operands
from engine.plan.loops import merge_loops
from engine.plan.placement import write_in_place
from engine.plan.program import Program
from engine.plan.splitting import split_reductions
from engine.plan.text import describe

__all__ = ["Program", "describe", "make_plan"]


def make_plan(program: Program, target: Target) -> Plan:
    choose_layouts(program.kernels)
    kernels = fuse(program.kernels, kept=set(program.results.values()))
    if target.packs_operands:
        kernels = pack_operands(kernels)
    kernels = split_reductions(kernels, target)
    kernels = write_in_place(kernels, program.results)
    return pack_arena([merge_loops(kernel) for kernel in kernels])
