"""This module finds the images in folders, and those among them that cannot be read."""

import os
import unicodedata
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tqdm import tqdm

from trainkit.data.image_decoding import Facts, examine, image_suffixes
from trainkit.errors import InputError, listing, one_line
from trainkit.kernels.workers import get_num_threads
from trainkit.support.files import is_leftover
from trainkit.support.notices import notify

_FILES_PER_JOB = 64
_SMALL_FILE_BYTES = 8192


class DamagedImages(InputError):
    """Some image files cannot be read, and the user has not asked to skip them."""


def plain_name(path: Path) -> str:
    """Return a file's name, spelled alike on every system: macOS stores an accent apart from its letter."""
    return unicodedata.normalize("NFC", os.fsencode(path.name).decode("utf-8", "backslashreplace"))


def entries(folder: Path) -> list[Path]:
    """List a folder in order of name, without what systems, archives and notebooks leave behind."""
    try:
        names = os.listdir(folder)
    except OSError as error:
        raise InputError(f"cannot read the folder {folder}: {error.strerror}") from None
    shown = (folder / name for name in names if not is_leftover(name))
    return sorted(shown, key=lambda path: (plain_name(path), path.name))


def files_under(folder: Path, above: tuple[str, ...] = ()) -> Iterator[Path]:
    """Yield the files at any depth. Links are followed, unless they lead back up."""
    if (real := os.path.realpath(folder)) not in above:
        for path in entries(folder):
            yield from files_under(path, (*above, real)) if os.path.isdir(path) else (path,)


def readable(paths: list[Path], owner: str, skip_damaged: bool, remedy: str, bytes_to_keep: int) -> dict[Path, Facts]:
    """Return the facts of each image that can be read. Damaged ones are refused, or skipped with a notice."""
    found = dict(zip(paths, _examined(paths, bytes_to_keep), strict=True))
    if damaged := ["\n  " + one_line(f"{path}: {facts}") for path, facts in found.items() if isinstance(facts, str)]:
        count = f"{len(damaged):,} images" if len(damaged) > 1 else "1 image"
        if not skip_damaged:
            raise DamagedImages(f"{owner} has {count} that cannot be read. {remedy}:{''.join(damaged)}")
        notify(f"Skipping {count} of {owner} that cannot be read:{''.join(damaged)}")
    if others := [path for path, facts in found.items() if facts is None]:
        notify(f"Left out of {owner}, as they are not images: {listing(others, 3)}")
    return {path: facts for path, facts in found.items() if isinstance(facts, Facts)}


def _examined(paths: list[Path], bytes_to_keep: int) -> list[Facts | str | None]:
    image_suffixes()  # loads Pillow's plugins before the threads start
    jobs = [paths[first : first + _FILES_PER_JOB] for first in range(0, len(paths), _FILES_PER_JOB)]
    results: list[Facts | str | None] = []
    pool = ThreadPoolExecutor(1 if _are_small(paths) else get_num_threads())
    bar = tqdm(total=len(paths), desc="Checking images", unit="", delay=2, leave=False, disable=None)
    with warnings.catch_warnings(), bar:
        warnings.filterwarnings("ignore", module="PIL")
        try:
            for part in pool.map(lambda job: [examine(path, bytes_to_keep) for path in job], jobs):
                results += part
                bar.update(len(part))
        finally:
            pool.shutdown(cancel_futures=True)
    return results


def _are_small(paths: list[Path]) -> bool:
    """Say whether the files are so small that their time goes to Python, where threads only wait for each other."""
    some = paths[:: max(1, len(paths) // 16)]
    return all(os.path.getsize(path) < _SMALL_FILE_BYTES for path in some if os.path.isfile(path))
