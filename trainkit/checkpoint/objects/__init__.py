"""This package turns live objects into JSON and named arrays, and back, with no pickle. See docs/stored-code.md."""

from trainkit.checkpoint.objects.allowed import unpack_allowed
from trainkit.checkpoint.objects.code.sources import CodeCache
from trainkit.checkpoint.objects.comments import without_comments
from trainkit.checkpoint.objects.description import Packed
from trainkit.checkpoint.objects.listing import libraries, outline, stored_code, without_our_paths
from trainkit.checkpoint.objects.packing import pack, pack_state, unpack, unpack_state
from trainkit.checkpoint.objects.pickling import reduce_loaded
from trainkit.checkpoint.objects.trust import UntrustedCode, needs_trust
from trainkit.checkpoint.objects.user_files import import_file
from trainkit.nn.module import Module
from trainkit.support.arguments import default_arguments

Module._reduce_loaded = staticmethod(reduce_loaded)

__all__ = [
    "CodeCache",
    "Packed",
    "UntrustedCode",
    "default_arguments",
    "import_file",
    "libraries",
    "needs_trust",
    "outline",
    "pack",
    "pack_state",
    "stored_code",
    "unpack",
    "unpack_allowed",
    "unpack_state",
    "without_comments",
    "without_our_paths",
]
