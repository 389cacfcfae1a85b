"""The suites. Each prints a Markdown table, a row at a time."""

import statistics
import time
import timeit
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from benchmarks.cpu.cases import CASES, SMALL_MODELS
from benchmarks.cpu.jobs import Job, site
from benchmarks.cpu.race import SECONDS_PER_TURN, Result, race
from benchmarks.cpu.rivals import AVX2, Kind, Rival
from benchmarks.cpu.schedules import balances

MAX_MEMORY_SHARE = 0.6
MIN_ARENA_SAVING = 0.35
MIN_RATE_TOGETHER = 0.9
MAX_SECONDS_TO_FIRST_STEP = {"cnn": 2.0}
MAX_SECONDS_TO_PREDICT = 0.010
PREDICTIONS = 200
THREAD_COUNTS = (2, 8, 16, 64)
MAX_CRITICAL_PATHS = {(name, 16): 0.1 for name in ("cnn", "resnet20", "transformer")}


@dataclass
class Run:
    kinds: Sequence[Kind]
    rounds: int
    scratch: Path
    results: dict[str, Result] = field(default_factory=dict)
    """With every instruction that the processor has."""
    misses: list[str] = field(default_factory=list)
    _ceilings: dict[bool, float] = field(default_factory=dict)

    def speed(self, names: Sequence[str], *, memory: bool = False, avx2: bool = False) -> None:
        """A peak of memory cannot be reset, so measuring it takes new rivals for each workload."""
        ceiling = self._ceiling(avx2)
        kinds = [kind for kind in self.kinds if any(kind.trains(name, avx2=avx2) for name in names)]
        print(f"The sgemm ceiling is {ceiling / 1e9:.0f} GFLOP/s.\n")
        _head(
            *("Model", "Batch", "Layersmith, ms", *(f"{kind.heading}, ms" for kind in kinds)),
            *("Ratio", "Goal", "Of the ceiling", "First step, s"),
            *(["Peak MB, ours / the leanest peer's"] if memory else []),
        )
        results = {} if avx2 else self.results
        with site({"LAYERSMITH_CPU_FEATURES": "avx2"} if avx2 else {}) as here:
            for group in [[name] for name in names] if memory else [names]:
                with self._rivals(kinds, AVX2 if avx2 else {}) as rivals:
                    for name in group:
                        same = next((other for other in results if CASES[other] is CASES[name]), None)
                        able = [rival for rival in rivals if rival.kind.trains(name, avx2=avx2)]
                        results[name] = results[same] if same else race(name, here, able, self.rounds)
                        self._show(name, results[name], kinds, ceiling, memory, avx2)

    def arena(self, names: Sequence[str]) -> None:
        _head("Model", "Batch", "One buffer a value, MB", "Arena, MB", "Smaller by")
        for name in names:
            case = CASES[name]
            plan = case.trainer(1).plan(case.batch_size)
            apart = sum(buffer.nbytes for buffer in plan.offsets)
            saving = 1 - plan.arena_bytes / apart
            shown = self._judged(f"{name}'s arena", f"{saving:.0%}", saving >= MIN_ARENA_SAVING)
            _row(name, case.batch_size, f"{apart / 1e6:,.0f}", f"{plan.arena_bytes / 1e6:,.0f}", shown)

    def threads(self, names: Sequence[str]) -> None:
        _head("Model", "Threads", "With work", "Barriers", "Within a team", "Busiest thread", "Critical path")
        for name in names:
            for threads, each in zip(THREAD_COUNTS, balances(CASES[name], THREAD_COUNTS), strict=True):
                is_met = each.critical_path <= MAX_CRITICAL_PATHS.get((name, threads), 1)
                path = self._judged(f"{name}'s critical path", f"{each.critical_path:.1%}", is_met)
                _row(
                    name,
                    threads,
                    each.threads,
                    each.barriers,
                    each.team_barriers,
                    f"{each.busiest:.1%}",
                    path,
                )

    def pairs(self, names: Sequence[str]) -> None:
        """Starting up is left out: it uses one core, and so would flatter two jobs at once."""
        _head("Model", "Alone, steps a second", "Two at once, together", "Ratio")
        with site({}, workers=2) as here:
            for name in names:
                request, alone, together = here.request_for(CASES[name]), [], []
                with closing(Job(here.api, request)) as first:
                    for _ in range(self.rounds):
                        alone.append(_rate([first]))
                        with closing(Job(here.api, request)) as second:
                            together.append(_rate([first, second]))
                one, two = statistics.median(alone), statistics.median(together)
                shown = self._judged(f"two of {name}", f"{two / one:.2f}×", two / one >= MIN_RATE_TOGETHER)
                _row(name, f"{one:,.1f}", f"{two:,.1f}", shown)

    def predict(self, names: Sequence[str]) -> None:
        _head("Model", "One row over HTTP, median ms", "Slowest tenth, ms")
        with site({}) as here:
            for name in names:
                case, api = CASES[name], here.api
                job = api.finish(api.create("/jobs", here.request_for(case) | {"epochs": 1}))
                row = {key: values[0].tolist() for key, values in case.data(case.network(), 1)[0].items()}
                predict = partial(api.predict, job["last_checkpoint_id"], rows=[row])
                times = timeit.repeat(predict, number=1, repeat=2 * PREDICTIONS)[PREDICTIONS:]
                median, slow = statistics.median(times), statistics.quantiles(times, n=10)[-1]
                is_met = median <= MAX_SECONDS_TO_PREDICT
                _row(
                    name,
                    self._judged(f"predicting {name}", f"{median * 1e3:.1f}", is_met),
                    f"{slow * 1e3:.1f}",
                )

    def _show(
        self, name: str, result: Result, kinds: Sequence[Kind], ceiling: float, memory: bool, avx2: bool
    ) -> None:
        case, subject = CASES[name], f"{name} on AVX2" if avx2 else name
        goal, share = 1 if avx2 else case.goal, result.our_bytes / result.their_bytes
        is_prompt = result.first_step <= MAX_SECONDS_TO_FIRST_STEP.get(subject, result.first_step)
        cells = [
            _milliseconds(result.ours),
            *(_milliseconds(result.theirs[kind]) if kind in result.theirs else "" for kind in kinds),
            self._judged(subject, f"{result.ratio:.2f}×", result.ratio >= goal),
            f"{goal:g}×",
            f"{case.flops_per_step / result.ours / ceiling:.0%}",
            self._judged(f"{name}'s first step", f"{result.first_step:.1f}", is_prompt),
        ]
        if memory:
            peaks = f"{result.our_bytes / 1e6:,.0f} / {result.their_bytes / 1e6:,.0f} = {share:.0%}"
            is_lean = share <= MAX_MEMORY_SHARE or name not in SMALL_MODELS
            cells.append(self._judged(f"{name}'s memory", peaks, is_lean))
        _row(name, case.batch_size, *cells)

    def _judged(self, subject: str, figure: str, is_met: bool) -> str:
        if not is_met:
            self.misses.append(subject)
        return figure if is_met else f"**{figure}**"

    def _ceiling(self, avx2: bool) -> float:
        if avx2 not in self._ceilings:
            with self._rivals([Kind.tuned], AVX2 if avx2 else {}) as (rival,):
                self._ceilings[avx2] = rival.sgemm_rate()
        return self._ceilings[avx2]

    @contextmanager
    def _rivals(self, kinds: Iterable[Kind], env: Mapping[str, str]) -> Iterator[list[Rival]]:
        with ExitStack() as stack:
            yield [stack.enter_context(closing(Rival(kind, env, self.scratch))) for kind in kinds]


def _rate(jobs: Sequence[Job]) -> float:
    """Steps a second of them all, once each has finished an epoch on its share of the cores."""
    for _ in range(2):
        for job in jobs:
            job.train_for(0)
    time.sleep(3 * SECONDS_PER_TURN)
    return sum(1 / job.train_for(0) for job in jobs)


def _milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:,.0f}" if seconds >= 0.1 else f"{seconds * 1e3:#.3g}"


def _head(*titles: str) -> None:
    _row(*titles)
    print("|---" * len(titles) + "|")


def _row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
