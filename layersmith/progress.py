"""Shows what is being waited for: as a bar in a terminal, as lines in a log, and as curves in a notebook."""

import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

from layersmith.connection import Connection, Json

if TYPE_CHECKING:
    from rich.progress import Progress

Epochs = Callable[[], list[Json]]


class View:
    """Shows nothing. The other views add what they can show."""

    def tell(self, *lines: str) -> None:
        """Shows lines that stay."""

    def follow(self, title: str, url: str, epochs: Epochs | None = None, metric: str = "") -> None:
        """Shows a link to the page. `epochs` fetches a run's metrics, of which `metric` is the chief one."""

    def update(self, status: str, share: float | None = None) -> None:
        """Shows how far the work has come, in place of what was shown before."""

    def plot(self) -> None:
        """Brings a run's curves up to date."""

    def close(self) -> None:
        pass


class LogView(View):
    def tell(self, *lines: str) -> None:
        for line in lines:
            print(_printable(line), file=sys.stderr, flush=True)

    def follow(self, title: str, url: str, epochs: Epochs | None = None, metric: str = "") -> None:
        self.tell(f"{title}: {url}")


class TerminalView(LogView):
    _bar: "Progress | None" = None

    def update(self, status: str, share: float | None = None) -> None:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

        if self._bar is None:
            columns = BarColumn(20), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
            # Rich would send what the program prints to the bar's stream.
            self._bar = Progress(
                *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
            )
            self._bar.add_task("", total=None)
            self._bar.start()
        total = None if share is None else 1
        self._bar.update(self._bar.task_ids[0], description=_printable(status), completed=share, total=total)

    def close(self) -> None:
        if self._bar:
            self._bar.stop()


@contextmanager
def showing(connection: Connection) -> Iterator[View]:
    with closing(_view() if connection.shows_progress else View()) as view:
        yield view


def _view() -> View:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if hasattr(shell, "kernel"):
        from layersmith.notebook import NotebookView

        return NotebookView()
    return TerminalView() if sys.stderr and sys.stderr.isatty() else LogView()


def _printable(text: str) -> str:
    """Returns a text without the control characters with which a column's name could steer a terminal."""
    return "".join(each if each.isprintable() else " " for each in text)
