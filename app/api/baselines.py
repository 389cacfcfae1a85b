"""This route shows what scikit-learn scores on a job's columns and split."""

from typing import Any, Literal

from pydantic import Field

from app.api.common import Bench, PathId, Reply, router_for
from app.baselines.comparison import BaselineComparison, compare

router = router_for("jobs")


class StrongBaseline(Reply):
    status: Literal["queued", "running", "ready", "unavailable"] = Field(
        description="It stays `queued` until the job has started and no job trains on this machine's CPU."
    )
    name: str | None = Field(None, description="`boosted trees` or `a linear model on TF-IDF`.")
    reason: str | None = Field(None, description="Why it is `unavailable`.")
    metrics: dict[str, float] = Field({}, description="On the job's validation rows.")
    training_share: float | None = Field(None, description="Below 1 if it learnt from a sample of the rows.")
    comparisons: list[BaselineComparison] = Field(
        [], description="With the best checkpoint, one for each head."
    )


@router.get("/jobs/{job_id}/strong-baseline", response_model=StrongBaseline)
def get_strong_baseline(bench: Bench, job_id: PathId) -> Any:
    """Returns the strong baseline. The first request starts it, so ask again until it is ready."""
    job = bench.store.jobs.get(job_id)
    state = bench.baselines.state(job)
    if state["status"] != "ready":
        return state
    best = bench.store.job_views.of(job)["best_metrics"]
    return state | {"comparisons": compare(best, state["metrics"], state["usual"], job.spec["monitor"])}
