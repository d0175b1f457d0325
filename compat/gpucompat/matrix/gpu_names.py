"""GPUs by the names that people and tools give them."""

import re
from functools import lru_cache

from gpucompat.matrix.matrices import Matrices
from gpucompat.matrix.rows import GpuModel
from gpucompat.model.errors import InputError
from gpucompat.model.facts import Known, Unknown
from gpucompat.model.host import Gpu
from gpucompat.model.record import NamedTuple
from gpucompat.model.version import Version

_BRANDS = frozenset(["nvidia", "geforce", "tesla", "quadro", "grid", "gtx", "rtx", "gt", "jetson"])
_WORD = r"[0-9]{1,3} ?gi?b\b|([a-z]{0,2}[0-9]{1,4}(?:(?!ti\b|super\b)[a-z]{1,2})?(?![0-9]))|([a-z]+)"
_GLUED = r"\b([gr]tx|gt)(?=[0-9a])|(?<=[0-9])(?=ti\b|super\b)"
_CAPABILITY = r"(?:sm|compute|cc)[_ -]?([0-9]{1,2})\.?([0-9])[af]?|([0-9]{1,2})\.?([0-9])[af]?(?:\+ptx)?"


class _Fit(NamedTuple):
    """How well a row accounts for a name. The greatest is the best."""

    model_words: int
    exact: bool  # no letter had to be taken off a word
    shared_words: int
    brevity: int  # minus the number of its words that the name lacks


def _words(name: str) -> list[str]:
    spaced = re.sub(_GLUED, r"\1 ", name.lower()[:200])
    return [match[1] or match[2] for match in re.finditer(_WORD, spaced) if match[1] or match[2]]


@lru_cache(maxsize=256)
def _matches(name: str, matrices: Matrices) -> list[GpuModel]:
    """The rows that account for the most of `name`. Brand words only break ties."""
    written = set(_words(name))
    # A letter after a data-centre model is a variant of it: K40c, V100S, A100X.
    words = written | {word[:-1] for word in written if re.fullmatch(r"[a-z][0-9]{2,3}[a-z]", word)}
    scored = []
    for row in matrices.gpus:
        own = set(_words(row.name))
        model = own - _BRANDS
        if not model <= words:
            continue
        # A site's row whose name has no word of a model would otherwise stand for every unlisted GPU.
        if not model and row.name.casefold() != name.casefold():
            continue
        # The RTX PRO and RTX Ada cards reuse the bare numbers of old Quadros.
        if "quadro" in own and all(word.isdigit() for word in model) and words & {"pro", "ada"}:
            continue
        fit = _Fit(
            model_words=len(model),
            exact=model <= written,
            shared_words=len(own & words),
            brevity=-len(own - words - {"geforce"}),
        )
        scored.append((fit, row))
    best = max((score for score, _ in scored), default=None)
    return [row for score, row in scored if score == best]


def model_named(name: str, matrices: Matrices) -> GpuModel | None:
    found = _matches(name, matrices)
    if not found and "orin" in _words(name):
        found = [row for row in matrices.gpus if "Orin" in row.name]
    return found[0] if len({row.capability for row in found}) == 1 else None


def gpu_named(name: str, origin: str, matrices: Matrices) -> Gpu:
    """A name that a tool printed. nvidia-smi cuts long ones off, which leaves the model unknown."""
    model = None if name.endswith("...") and not re.search(r"[0-9][ -]", name) else model_named(name, matrices)
    if model is None:
        return Gpu(Known(name, origin), Unknown(f"the tables don't give the compute capability of {name}"))
    weak = model.cite.weak or bool(model.other_capabilities)
    return Gpu(Known(name, origin), Known(model.capability, f"the row for {model.name}", weak))


def gpu_with_id(device: str, matrices: Matrices) -> Gpu:
    model = next((row for row in matrices.gpus if device in row.pci or device in row.other_pci), None)
    if model is None:
        unknown = Unknown(f"the tables don't list PCI device 10de:{device}")
        return Gpu(unknown, unknown)
    origin = f"PCI device 10de:{device}"
    capability = model.other_pci.get(device, model.capability)
    return Gpu(Known(model.name, origin), Known(capability, origin, model.cite.weak))


def target_gpus(text: str, matrices: Matrices) -> list[Gpu]:
    """What --gpu takes: a name, a capability, or a list of them."""
    parts = [part.strip() for part in re.split(r"[;,]", text) if part.strip()]
    if all(re.fullmatch(_CAPABILITY, word) for word in text.lower().split()) and len(parts) == 1:
        parts = text.split()
    if not parts:
        raise InputError("--gpu is empty; give a name such as T4, or a capability such as 7.5")
    return [_target(part, matrices) for part in parts]


def _written_capability(text: str) -> Version | None:
    match = re.fullmatch(_CAPABILITY, text.lower())
    if not match:
        return None
    if match[1]:
        return Version(f"{int(match[1])}.{match[2]}")
    # 75 is a capability, but 980 is a GeForce.
    if "." in text or 20 <= int(match[3] + match[4]) < 200:
        return Version(f"{int(match[3])}.{match[4]}")
    return None


@lru_cache(maxsize=256)
def _candidates(text: str, matrices: Matrices) -> list[GpuModel]:
    """The rows that a person may mean, who may leave out words that a tool would print."""
    written = set(_words(text))
    words = written - _BRANDS
    with_these_words = [row for row in matrices.gpus if words and words <= set(_words(row.name))]
    # A bare number, such as "RTX 6000", is shared by cards of several generations.
    is_bare_number = all(word.isdigit() for word in written - {"rtx"})
    if is_bare_number and with_these_words:
        return with_these_words
    return _matches(text, matrices) or with_these_words


def _without_brands(name: str) -> str:
    return " ".join(word for word in _words(name) if word not in _BRANDS)


def _hint(text: str, matrices: Matrices) -> str:
    import difflib

    names = {_without_brands(row.name): row.name for row in matrices.gpus}
    close = difflib.get_close_matches(_without_brands(text), names, n=4, cutoff=0.5)
    if not close:
        return "see `gpucompat matrix show gpu`"
    return f"near matches: {', '.join(names[name] for name in close)}"


def _target(text: str, matrices: Matrices) -> Gpu:
    if capability := _written_capability(text):
        return Gpu(Known(f"capability {capability}", "--gpu"), Known(capability, "--gpu"))
    found = _candidates(text, matrices)
    if not found:
        hint = _hint(text, matrices)
        raise InputError(f"--gpu {text!r} is not a GPU that the tables know; {hint}; or give a capability such as 8.6")
    capabilities = {row.capability for row in found}
    # Chips of one generation under one name, as with the RTX 3050, run the same code.
    capabilities |= {other for row in found for other in row.other_capabilities if other.major != row.capability.major}
    if len(capabilities) > 1:
        near = [f"{row.name} ({' or '.join(map(str, (row.capability, *row.other_capabilities)))})" for row in found]
        raise InputError(f"--gpu {text!r} is ambiguous: {', '.join(near[:6])}; give the full name or the capability")
    name = min(found, key=lambda row: len(row.name)).name
    return Gpu(Known(name, "--gpu"), Known(found[0].capability, f"the row for {name}"))
