"""This module fetches a file from the web, within a size limit, and checks that it is the right one."""

import http.client
import urllib.request
from collections.abc import Callable

from trainkit.errors import InputError
from trainkit.support.notices import notify

LARGEST_DOWNLOAD = 64 << 20


def download(
    site: str, name: str, checksum: str, checksum_of: Callable[[bytes], str], remedy: str, limit: int | None = None
) -> bytes:
    """Return the file `name` from the address `site`, if `checksum_of(content)` gives `checksum`.

    Every failure is an InputError that ends with `remedy`, a sentence on other ways to get the file.
    """
    limit = limit or LARGEST_DOWNLOAD
    url = f"{site.rstrip('/')}/{name}"
    notify(f"Downloading {url}")
    try:
        with urllib.request.urlopen(url, timeout=30) as response:
            content = response.read(limit + 1)
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise InputError(f"could not download {url}: {error}. {remedy}") from None
    if len(content) > limit:
        raise InputError(f"{url} is larger than the limit of {limit >> 20} MiB. {remedy}")
    if checksum_of(content) != checksum:
        raise InputError(f"{url} was cut short or is another file: its checksum is wrong. Try again. {remedy}")
    return content
