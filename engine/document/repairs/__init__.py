"""Guesses at what would fix a problem, the likeliest first. They need not be right, since each is tried."""

from collections.abc import Iterator

from engine.document.analysis import Analysis
from engine.document.repairs import shapes, spelling
from engine.document.repairs.context import RepairContext
from engine.document.report import Fix, Problem


def suggestions(analysis: Analysis, problem: Problem) -> Iterator[Fix]:
    if problem.site is None:
        return
    part = next((part for part in analysis.parts if part.path == problem.layer), None)
    if (reshaping := shapes.REPAIRS.get(problem.code)) and analysis.flow and part:
        yield from reshaping(RepairContext(analysis.flow, analysis.binding, part, problem.site.word))
    if repair := spelling.REPAIRS.get(problem.code):
        definitions = [analysis.document.model, *analysis.document.blocks.values()]
        entries = {
            entry.pointer: entry for definition in definitions for entry in definition.entries.values()
        }
        yield from repair(problem.site, entries.get(problem.site.pointer))
