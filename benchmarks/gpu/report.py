"""The JSON report, which is whole after every check, so that a killed run leaves one too."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from benchmarks.gpu.runner import Result


class Report:
    def __init__(self, path: Path, header: dict[str, Any], names: Iterable[str]) -> None:
        self._path, self._header, self._pending = path, header, list(names)
        self.results: list[Result] = []
        self._write()

    @property
    def passed(self) -> bool:
        statuses = {result["status"] for result in self.results}
        return not self._pending and "passed" in statuses and "failed" not in statuses

    def add(self, result: Result) -> None:
        self.results.append(result)
        self._pending.remove(result["name"])
        self._write()

    def _write(self) -> None:
        content = {**self._header, "passed": self.passed, "checks": self.results, "pending": self._pending}
        draft = self._path.with_name(f"{self._path.name}.partial")
        draft.write_text(json.dumps(content, indent=1))
        draft.replace(self._path)
