"""Reads a text of any size in bounded memory: its head, its tail, and what we recognise between them."""

import codecs
import io
import string
from collections.abc import Iterator
from itertools import chain
from typing import BinaryIO, NamedTuple

from gpucompat.formats import embedding, encoding, paste
from gpucompat.formats.blob import FormatError
from gpucompat.matrix import symptoms
from gpucompat.matrix.matrices import Matrices
from gpucompat.model.errors import InputError
from gpucompat.sources.paste import statements

CHUNK = 1 << 20
WHOLE = 1 << 20  # a text up to this size is read in full
EDGE = 128 << 10
LARGEST = 2 << 30
_OVERLAP = 2048
_TIMES = 3  # that one needle is taken from the middle
_LOWER = bytes.maketrans(string.ascii_uppercase.encode() + b'`"\t', string.ascii_lowercase.encode() + b"'' ")
_LETTERS = bytes(byte if chr(byte) in string.ascii_lowercase else 32 for byte in range(256))


class _Needle(NamedTuple):
    phrase: str
    anchor: bytes
    words: frozenset[bytes]  # that a chunk must have, whole, for the phrase to be in it
    stems: tuple[bytes, ...]  # that may be only a part of a word
    after: int


def _needle(phrase: str, after: int = 0) -> _Needle:
    parts = [part.encode().translate(_LETTERS) for part in phrase.split("*")]
    whole = frozenset(word for part in parts for word in (b"x" + part + b"x").split()[1:-1])
    stems = tuple(word for part in parts for word in part.split() if word not in whole)
    anchor = max(phrase.split("*"), key=len).encode()
    return _Needle(phrase=phrase, anchor=anchor, words=whole, stems=stems, after=after)


def _needles(matrices: Matrices) -> list[_Needle]:
    contexts = {
        choice
        for row in matrices.symptoms.values()
        for text in (*row.context, *row.lacks)
        for choice in text.split("|")
    }
    codes = {
        f"{api} {word}"
        for api in ("cuda", "cudnn", "curand", "cublas", "nccl", "nvml")
        for word in ("error", "failure", "status")
    }
    phrases = {phrase.text for phrase in symptoms.phrases(matrices)} | contexts | codes | {"xid ", "cuda runtime error"}
    found = [_needle(phrase) for phrase in sorted(phrases)] + [_needle(mark, 8192) for mark in statements.DUMP_MARKS]
    return [*found, _needle(embedding.TITLE, 64 << 10)]


def _windows(chunk: bytes, needles: list[_Needle], taken: dict[str, int]) -> Iterator[tuple[int, int]]:
    """Searching for each of some 800 phrases would take minutes; the chunk's set of words rules out nearly all."""
    lower = chunk.translate(_LOWER)
    words = set(lower.translate(_LETTERS).split())
    vocabulary = b" ".join(words) if len(words) < 20_000 else None
    for needle in needles:
        if taken.get(needle.phrase, 0) >= _TIMES or not needle.words <= words:
            continue
        if vocabulary is not None and not all(stem in vocabulary for stem in needle.stems):
            continue
        at = lower.find(needle.anchor, 0, len(lower) - _OVERLAP // 2)
        for _ in range(20):
            if at < 0:
                break
            start, end = max(lower.rfind(b"\n", max(0, at - 700), at) + 1, at - 700), at + 1000
            end = lower.find(b"\n", at, end) % (end + 1)
            if symptoms.has(symptoms.fold(lower[start:end].decode("latin-1")), needle.phrase):
                taken[needle.phrase] = taken.get(needle.phrase, 0) + 1
                yield start, end + needle.after
                break
            at = lower.find(needle.anchor, end, len(lower) - _OVERLAP // 2)


def _without_colours(data: bytes) -> bytes:
    if b"\x1b" not in data:
        return data
    # Latin-1 maps bytes to characters and back, one for one.
    return paste.strip_colours(data.decode("latin-1")).encode("latin-1")


def _whole_characters(head: bytes) -> bytes:
    """The head without its last word, which may end inside a character."""
    # UTF-16 and UTF-32 must be cut at a multiple of their width. The other encodings can be cut before any space.
    aligned = range((len(head) - 1) // 4 * 4, 0, -4)
    for end in chain(aligned, range(len(head) - 1, 0, -1)):
        if head[end] <= ord(" "):
            return head[:end]
    return head


def _as_utf8(stream: BinaryIO, head: bytes, codec: str, name: str) -> Iterator[bytes]:
    data, total = head, 0
    decoder = None if codec in ("ascii", "utf_8") else codecs.getincrementaldecoder(codec)("replace")
    while data:
        if (total := total + len(data)) > LARGEST:
            raise InputError(f"{name}: it is larger than the limit of {LARGEST >> 30} GB")
        chunk = decoder.decode(data).encode("utf-8", "replace") if decoder else data
        chunk = _without_colours(chunk)
        yield chunk.replace(b"\xc2\xa0", b" ") if not chunk.isascii() else chunk
        data = stream.read(CHUNK)


def _reduced(chunks: Iterator[bytes], matrices: Matrices) -> bytes:
    needles, taken = _needles(matrices), dict[str, int]()
    first = next(chunks)
    cut = first.rfind(b"\n", EDGE // 2, EDGE) % (EDGE + 1)
    kept, pending, owed = [first[:cut], b"\n"], first[cut:], 0
    for chunk in chunks:
        pending += chunk
        body, pending = pending[: len(pending) - EDGE + _OVERLAP], pending[-EDGE:]
        done = min(owed, len(body))
        kept.append(body[:done])
        for start, end in sorted(_windows(body, needles, taken)):
            if end > done:
                kept += [b"\n" * (start > done), body[max(start, done) : end]]
                done = end
        # A window may run on into the next chunk, which starts where the overlap does.
        overrun = max(done, owed) - len(body)
        owed = overrun + _OVERLAP if overrun > 0 else 0
        if owed:
            kept[-1] = kept[-1][:-_OVERLAP] if len(kept[-1]) > _OVERLAP else b""
    return b"".join([*kept, b"" if owed else b"\n", pending])


def _refuse_binary(head: bytes, name: str) -> None:
    if head.startswith((b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"PK\x03\x04", b"\xfd7zXZ")):
        raise InputError(f"{name}: it is compressed; unpack it, or pipe it in")
    if head.startswith(b"\x7fELF"):
        raise InputError(f"{name}: it is a program, not text; try `doctor --binary`")
    if head.startswith((b"\x89PNG", b"\xff\xd8\xff")):
        raise InputError(f"{name}: it is not text")


def _decoded(stream: BinaryIO, head: bytes, name: str, matrices: Matrices) -> str:
    # Colour codes come off first, because a log that is full of them does not look like text in any code page.
    plain = _without_colours(head)
    if len(head) <= WHOLE:
        return encoding.decode(plain)
    codec = encoding.codec_of(_whole_characters(plain))
    return _excerpt(_as_utf8(stream, head, codec, name), matrices)


def _excerpt(chunks: Iterator[bytes], matrices: Matrices) -> str:
    pieces = (piece for chunk in chunks for piece in (chunk[:WHOLE], chunk[WHOLE:]))
    return _reduced(pieces, matrices).decode("utf-8", "replace")


def _cleaned(text: str, name: str) -> str:
    sample = text[:4096].replace("\0", "")
    odd = sum(character < " " and character not in "\t\n\r\x1b\x08\x0c" for character in sample)
    if odd > max(4, len(sample) // 20):
        raise InputError(f"{name}: it is not text")
    text = paste.clean(text)
    if not text.strip():
        raise InputError(f"{name}: it is empty")
    return text


def read(stream: BinaryIO, name: str, matrices: Matrices) -> str:
    head = stream.read(WHOLE + 1)
    _refuse_binary(head, name)
    try:
        return _cleaned(_decoded(stream, head, name, matrices), name)
    except FormatError as error:
        raise InputError(f"{name}: {error}") from None


def of_text(text: str, name: str, matrices: Matrices) -> str:
    """As `read`, for a text that needs no decoding."""
    # An argument or a string may hold lone surrogates, which could not be written out again.
    data = text.encode("utf-8", "replace")
    if len(data) <= WHOLE:
        return _cleaned(data.decode(), name)
    stream = io.BytesIO(data)
    return _cleaned(_excerpt(_as_utf8(stream, stream.read(WHOLE + 1), "utf_8", name), matrices), name)
