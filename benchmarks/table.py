"""Time and memory to load a table, by its number of rows, beside one pass of Python's csv module over the file.

python benchmarks/table.py [--rich] [ROWS ...]    # --rich adds a column of dates, and reads rich features
"""

import csv
import datetime
import multiprocessing
import random
import sys
import tempfile
import time
from pathlib import Path

from trainkit.data import read_table
from trainkit.support.text import table


def write(path: Path, rows: int, is_rich: bool) -> None:
    draw = random.Random(0)
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(
            ["id", *(f"x{place}" for place in range(8)), "town", "kind", *(["sold"] if is_rich else []), "price"]
        )
        for row in range(rows):
            numbers = [f"{draw.gauss(0, 100):.4f}" if draw.random() > 0.01 else "NA" for _ in range(8)]
            texts = [f"town {draw.randrange(50)}", draw.choice("abc")]
            if is_rich:
                texts.append(f"{datetime.datetime(2020, 1, 1) + draw.random() * datetime.timedelta(1500):%d.%m.%Y %X}")
            writer.writerow([f"row-{row}", *numbers, *texts, f"{draw.uniform(0, 1e5):.2f}"])


def peak_megabytes() -> float:
    """Linux only. Unlike getrusage's figure, it does not start at the parent's."""
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024


def measure(path: Path, is_rich: bool) -> tuple[float, float, float]:
    start = time.perf_counter()
    with path.open(newline="") as file:
        sum(1 for _ in csv.reader(file))
    parsing, before = time.perf_counter() - start, peak_megabytes()
    start = time.perf_counter()
    read_table(path, features="rich" if is_rich else None)
    return time.perf_counter() - start, parsing, peak_megabytes() - before


def main() -> None:
    results, is_rich = [], "--rich" in sys.argv
    sizes = [int(word) for word in sys.argv[1:] if word != "--rich"]
    with tempfile.TemporaryDirectory() as folder:
        for rows in sizes or (100_000, 300_000, 1_000_000):
            write(path := Path(folder, "table.csv"), rows, is_rich)
            with multiprocessing.get_context("spawn").Pool(1) as fresh_process:
                seconds, parsing, memory = fresh_process.apply(measure, (path, is_rich))
            size = path.stat().st_size / 2**20
            figures = size, seconds, 1e6 * seconds / rows, seconds / parsing, memory, memory / size
            results.append((f"{rows:,}", *(f"{figure:.1f}" for figure in figures)))
    print(table(("rows", "file MiB", "seconds", "µs a row", "x csv module", "peak MiB", "x file"), results, left=0))


if __name__ == "__main__":
    main()
