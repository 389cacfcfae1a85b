"""Import CSV files over HTTP, beside DuckDB turning each into Parquet: `python -m benchmarks.importing`.

The time runs from the upload's start until the dataset is ready. DuckDB is loaded, and on its defaults.
"""

import gzip
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import duckdb
import httpx
import numpy as np
import typer
from numpy.typing import NDArray

from benchmarks.large_table import checked, write_table
from benchmarks.serving import served

_SALES_ROW_BYTES = 91
_REPEATED_ROWS = 100_000

Columns = Sequence[NDArray[Any]]


def numbers(random: np.random.Generator, rows: int) -> Columns:
    """Floats with all their digits, as pandas writes them."""
    return [*random.normal(0, 1, (6, rows)), *random.integers(10**6, size=(2, rows))]


def categories(random: np.random.Generator, rows: int) -> Columns:
    sizes = (2, 3, 5, 8, 12, 30, 50, 200, 900, 5000)
    return [np.char.add("class ", random.integers(size, size=rows).astype(str)) for size in sizes]


def dates(random: np.random.Generator, rows: int) -> Columns:
    moments = np.datetime64("2015-01-01T00:00:00") + random.integers(3 * 10**8, size=(4, rows))
    return [
        moments[0],
        np.char.add(moments[1].astype(str), "+02:00"),
        np.array([f"{each:%d/%m/%Y}" for each in moments[2].tolist()]),
        np.array([f"{each:%m/%d/%Y %I:%M %p}" for each in moments[3].tolist()]),
        random.integers(100, size=rows),
    ]


def text(random: np.random.Generator, rows: int) -> Columns:
    """Reviews with commas, quotes and line ends in them."""
    prose = "the a was not very good bad food café came late and we left " * 9
    words = [*prose.split(), "so,", '""ok""', "\n"]
    picked, lengths = random.choice(words, (rows, 40)).tolist(), random.integers(5, 40, rows).tolist()
    reviews = [f'"{" ".join(row[:length])}"' for row, length in zip(picked, lengths, strict=True)]
    return [np.array(reviews), random.integers(1, 6, rows)]


def commas(random: np.random.Generator, rows: int) -> Columns:
    return list(np.char.replace(random.normal(500, 300, (10, rows)).round(2).astype(str), ".", ","))


def wide(random: np.random.Generator, rows: int) -> Columns:
    return list(random.normal(0, 10, (200, rows)).round(2))


def write_columns(
    make: Callable[[np.random.Generator, int], Columns], path: Path, rows: int, separator: str = ","
) -> None:
    """Writes the same rows several times over, as making them takes far longer than reading them."""
    count = min(rows, _REPEATED_ROWS)
    columns = [np.asarray(column).astype(str).tolist() for column in make(np.random.default_rng(0), count)]
    body = "\n".join(map(separator.join, zip(*columns, strict=True))) + "\n"
    with path.open("w", encoding="utf-8") as file:
        file.write(separator.join(f"x{index}" for index in range(len(columns))) + "\n")
        file.writelines([body] * (rows // count))


def write_sales(path: Path, rows: int) -> None:
    write_table(path, rows * _SALES_ROW_BYTES)


def write_gzip(path: Path, rows: int) -> None:
    write_sales(path, rows)
    path.write_bytes(gzip.compress(path.read_bytes(), 1))


FILES: dict[str, Callable[[Path, int], None]] = {
    "sales.csv": write_sales,
    "numbers.csv": partial(write_columns, numbers),
    "categories.csv": partial(write_columns, categories),
    "dates.csv": partial(write_columns, dates),
    "text.csv": partial(write_columns, text),
    "commas.csv": partial(write_columns, commas, separator=";"),
    "gzip.csv.gz": write_gzip,
    "wide.csv": lambda path, rows: write_columns(wide, path, rows // 10),
    "small.csv": lambda path, _: write_columns(dates, path, 100),
}


def time_import(client: httpx.Client, path: Path) -> tuple[float, int]:
    """Returns the seconds and the rows."""
    start = time.perf_counter()
    with path.open("rb") as file:
        dataset = checked(client.post("datasets", files={"file": file}, data={"wait": "600"}))
    seconds = time.perf_counter() - start
    if dataset["status"] != "ready":
        raise SystemExit(f"{path.name} is still {dataset['status']}.")
    client.delete(f"datasets/{dataset['id']}").raise_for_status()
    return seconds, dataset["rows"]


def time_duckdb(path: Path) -> tuple[float, int]:
    """Returns the seconds and the rows."""
    with tempfile.TemporaryDirectory() as folder, duckdb.connect() as database:
        start, paths = time.perf_counter(), {"csv": str(path), "out": f"{folder}/out.parquet"}
        ((rows,),) = database.execute("COPY (FROM read_csv($csv)) TO $out", paths).fetchall()
        return time.perf_counter() - start, rows


def main(
    kinds: Annotated[
        list[str] | None, typer.Argument(help="Such as sales or dates. The default is all.")
    ] = None,
    rows: int = 1_000_000,
    repeats: int = 2,
    folder: Annotated[Path | None, typer.Option(help="Keep the files here, for the next run.")] = None,
) -> None:
    print(f"{'File':<16}{'Rows':>10}{'MB':>6}{'Import':>9}{'DuckDB':>9}{'Ratio':>7}")
    with tempfile.TemporaryDirectory() as scratch, served() as (_, api):
        api.http.timeout = httpx.Timeout(600)
        for name in (name for name in FILES if not kinds or name.partition(".")[0] in kinds):
            if not (path := (folder or Path(scratch)) / name).exists():
                FILES[name](path, rows)
            runs = [(time_import(api.http, path), time_duckdb(path)) for _ in range(repeats)]
            (ours, count), (peer, expected) = map(min, zip(*runs, strict=True))
            if count != expected:
                raise SystemExit(f"Of {expected:,} rows of {name}, {count:,} were imported.")
            size = path.stat().st_size / 1e6
            print(
                f"{name:<16}{count:>10,}{size:6.0f}{ours:7.2f} s{peer:7.2f} s{ours / peer:6.1f}×", flush=True
            )


if __name__ == "__main__":
    typer.run(main)
