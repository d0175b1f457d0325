"""Several files as one input of the fuzzer, each under a line such as `==> uv.lock <==`."""

import re
from pathlib import Path

DATA = Path(__file__).parents[2] / "data"
_HEADING = re.compile(rb"(?:\A|\n)==> ([^\n\0]{1,200}) <==\n")


def split(data):
    """What comes before the first heading has the name "". So has all of an input that is one plain file."""
    first, *rest = _HEADING.split(data)
    files = {"": first} if first or not rest else {}
    names = (name.decode(errors="surrogateescape") for name in rest[::2])
    return files | dict(zip(names, rest[1::2], strict=True))


def join(files):
    parts = [files[""]] if "" in files else []
    parts += [b"==> %b <==\n%b" % (name.encode(errors="surrogateescape"), files[name]) for name in files if name]
    return b"\n".join(parts)


def settings(data):
    """The name and the value of each line NAME=VALUE, as a command line or the environment could hold them."""
    lines = (line.partition("=") for line in data.decode(errors="surrogateescape").replace("\0", "").split("\n"))
    return [(name, value) for name, equals, value in lines if name and equals]


def stored(target):
    return [path.read_bytes() for path in sorted((DATA / "fuzz").glob(f"{target}-[0-9].txt"))]
