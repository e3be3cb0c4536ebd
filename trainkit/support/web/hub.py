"""This module gets files from the Hugging Face Hub, by way of its client's cache."""

import json
import re
from pathlib import Path
from typing import Any

from trainkit.errors import InputError, brief
from trainkit.support.extras import import_extra

_NAME = re.compile(r"hf:(\w[\w.-]*/\w[\w.-]*)(?:@(\w[\w./-]*))?", re.ASCII)
WEIGHTS_FILE, _CONFIG = "model.safetensors", "config.json"


class Unreachable(InputError):
    """A file is not in the cache, and the Hub could not be asked for it."""


def is_on_hub(source: object) -> bool:
    """Return whether `source` is a name such as "hf:OWNER/REPO"."""
    return isinstance(source, str) and source.startswith("hf:")


def weights_file(source: str) -> Path:
    """Return the local path of a repository's weights, which are downloaded if they are not in the cache."""
    if (path := download(source, WEIGHTS_FILE)) is None:
        raise InputError(
            f"{source} has no {WEIGHTS_FILE}. If its weights have another name, download them and give the file's "
            "path. trainkit never opens a pickle such as pytorch_model.bin, as it can run code; convert it where "
            "PyTorch is installed: safetensors.torch.save_file(state_dict, path)"
        )
    return path


def config(source: str) -> Any:
    """Return a repository's parsed config.json, or None if it has none."""
    path = download(source, _CONFIG)
    try:
        return None if path is None else json.loads(path.read_bytes())
    except (ValueError, RecursionError):
        raise InputError(f"the {_CONFIG} of {source} is not JSON; write data.transforms in the recipe") from None


def download(source: str, name: str) -> Path | None:
    """Return the local path of the file `name`, or None if the repository exists and lacks that file."""
    if not (match := _NAME.fullmatch(source)):
        raise InputError(f"{brief(source)} names no repository; write hf:OWNER/REPO, such as hf:timm/resnet18.a1_in1k")
    client = import_extra("huggingface_hub", f"reading {source}")
    errors = import_extra("huggingface_hub.errors", f"reading {source}")
    try:
        return Path(client.hf_hub_download(match[1], name, revision=match[2]))
    except errors.GatedRepoError:
        problem = "is gated. Accept its terms on its page, and set HF_TOKEN to your access token"
    except (errors.RepositoryNotFoundError, errors.HFValidationError):
        problem = "is not a repository on the Hugging Face Hub. Check its spelling; for a private one, set HF_TOKEN"
    except errors.RevisionNotFoundError:
        problem = "names a revision that the repository lacks. Give a branch, a tag or a commit after the @"
    except Exception as error:  # the client passes on those of its HTTP library, which differs between its versions
        if isinstance(error, errors.EntryNotFoundError) and not isinstance(error, errors.LocalEntryNotFoundError):
            return None
        reason = str(error.__cause__ or error).strip().partition("\n")[0][:200]
        raise Unreachable(
            f"{source} is not in the cache, and its {name} could not be downloaded ({reason}). Check the name, the "
            f"network and HF_HUB_OFFLINE; or fetch {WEIGHTS_FILE} on another machine and give the file's path"
        ) from None
    raise InputError(f"{source} {problem}")
