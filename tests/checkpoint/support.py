from pathlib import Path

from trainkit.checkpoint import file


def rewrite(path, change):
    """Let `change` edit the metadata, and give the file a checksum that fits."""
    checkpoint = file.Checkpoint(Path(path))
    change(checkpoint.metadata)
    file.write(Path(path), checkpoint.metadata, dict(checkpoint.arrays))


def flip_bit(path, place, bit=0):
    """In place, so that the file's other names see it too."""
    with open(path, "r+b") as stream:
        content = bytearray(stream.read())
        content[place] ^= 1 << bit
        stream.seek(0)
        stream.write(content)
