"""Stores a job's strong baseline within its naive one."""

from sqlalchemy import select

from app.store.database import Database
from app.store.tables import STRONG, JobRow, Json


class Baselines:
    def __init__(self, database: Database) -> None:
        self._database = database

    def find(self, dataset_id: int, key: str) -> Json | None:
        """Returns the strong baseline with this key, if some job on the dataset has it."""
        has_key = JobRow.baseline[STRONG]["key"].as_string() == key
        query = select(JobRow.baseline).filter_by(dataset_id=dataset_id).where(has_key).limit(1)
        with self._database.read() as session:
            return (session.scalar(query) or {}).get(STRONG)

    def keep(self, job_id: int, strong: Json) -> None:
        """Gives a job its strong baseline, unless it has been deleted or has not started."""
        with self._database.write() as session:
            if (job := session.get(JobRow, job_id)) and job.baseline:
                job.baseline = job.baseline | {STRONG: strong}
