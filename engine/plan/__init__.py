"""Turns lowered kernels into a plan, by layouts, fusion and placement. It sees kernels, never ops."""

from dataclasses import replace

from engine.kernels.kernel import Kernel
from engine.kernels.plan import Plan, Preparation, Target
from engine.plan.arena import pack_arena
from engine.plan.copy_elision import write_in_place
from engine.plan.fusion import fuse
from engine.plan.launches import gather_launches, sink_out_of_loops
from engine.plan.layout import choose_layouts, pack_operands
from engine.plan.loops import merge_loops
from engine.plan.matmul_calls import hand_over_products
from engine.plan.overwriting import overwritten_inputs
from engine.plan.pieces import run_in_pieces
from engine.plan.preparation import split_off_preparation, weights_first
from engine.plan.printing import describe
from engine.plan.program import Program
from engine.plan.row_fusion import fuse_rows
from engine.plan.row_groups import group_rows
from engine.plan.scatters import sort_scatters
from engine.plan.split_reductions import split_reductions
from engine.plan.updates import defer_updates

__all__ = ["Program", "describe", "make_plan"]


def make_plan(program: Program) -> Plan:
    target, kept = program.target, set(program.results.values())
    choose_layouts(program.kernels)
    kernels = fuse(weights_first(program), kept, is_gpu=target.is_gpu)
    program.kernels.clear()  # They would double the memory that planning takes.
    if target.libraries:
        kernels = fuse(hand_over_products(kernels, target.libraries), kept)
    if target.is_gpu:
        kernels = defer_updates(kernels, program.results)
    if target.packs_operands:
        kernels = pack_operands(kernels)
    early, kernels, offsets = split_off_preparation(kernels, program)
    plan = _placed(write_in_place(kernels, program.results), target)
    return replace(plan, preparation=Preparation(_placed(early, target), offsets)) if early else plan


def _placed(kernels: list[Kernel], target: Target) -> Plan:
    if target.cache_elements:
        kernels = group_rows(run_in_pieces(kernels, target.cache_elements), target.cache_elements)
    if target.is_gpu:
        kernels = sink_out_of_loops(kernels)
    kernels = split_reductions([merge_loops(kernel) for kernel in kernels], target)
    if target.is_gpu:
        return pack_arena(gather_launches(sort_scatters(fuse_rows(kernels))), may_overlap=True)
    overwritten = overwritten_inputs(kernels, target.cache_elements) if target.cache_elements else {}
    return pack_arena([[kernel] for kernel in kernels], overwritten=overwritten)
