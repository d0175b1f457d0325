"""Lists of GPU architectures to compile for, as CMake and as builders of Python extensions write them."""

import re
from typing import Literal

from gpucompat.model.gpu_code import Target, parse_targets
from gpucompat.model.record import NamedTuple
from gpucompat.model.version import Version

# "cmake" is 80-real;90, and "dotted" is 8.0 9.0+PTX.
Notation = Literal["cmake", "dotted"]

_CMAKE_ENTRY = r"(?P<number>[0-9]{2,4}[af]?)(?P<kind>-real|-virtual)?"
_DOTTED_ENTRY = r"(?P<major>[0-9]{1,3})\.(?P<minor>[0-9][af]?)(?P<ptx>\+PTX)?"
_ANY_SPELLING = r"(?<![0-9.])([0-9]{1,2})\.?([0-9])(?![0-9.])(\+PTX|\+ptx)?"
# With these the tool chooses, or leaves the choice to the project. CMake's false constants are in any case of letters.
_CMAKE_KEYWORDS = r"all|all-major|native|(?i:off|no|false|n|0|ignore|.*notfound)"
# The last three are known only to a build with CMake. Thor's name has stood for two numbers.
_DOTTED_KEYWORDS = r"native|All|Common|Auto|.*Blackwell\+Tegra.*"
# From torch/utils/cpp_extension.py. Later releases add 10.3 and 12.1 to Blackwell, whose GPUs these serve too.
_GENERATIONS = {
    "Kepler+Tesla": "3.7",
    "Kepler": "3.5+PTX",
    "Maxwell+Tegra": "5.3",
    "Maxwell": "5.0;5.2+PTX",
    "Pascal": "6.0;6.1+PTX",
    "Volta+Tegra": "7.2",
    "Volta": "7.0+PTX",
    "Turing": "7.5+PTX",
    "Ampere+Tegra": "8.7",
    "Ampere": "8.0;8.6+PTX",
    "Ada": "8.9+PTX",
    "Hopper": "9.0+PTX",
    "Blackwell": "10.0;12.0+PTX",
    "Rubin": "10.7+PTX",
}


class Entry(NamedTuple):
    text: str
    number: str  # 86 or 90a
    machine_code: bool
    ptx: bool

    @property
    def sm(self) -> str:
        return f"sm_{self.number}"

    @property
    def targets(self) -> list[Target]:
        names = [self.sm] if self.machine_code else []
        if self.ptx:
            names.append(f"compute_{self.number}")
        return parse_targets(names)


class ArchList(NamedTuple):
    notation: Notation
    entries: tuple[Entry, ...] = ()
    malformed: tuple[str, ...] = ()

    def serves(self, gpu: Version, ptx: bool = True) -> bool:
        targets = (target for entry in self.entries for target in entry.targets)
        return any(target.runs_on(gpu) for target in targets if ptx or not target.ptx)

    def with_gpu(self, gpu: Version, ptx: bool = False) -> "ArchList":
        """A plain number of CMake's gives PTX in any case."""
        dotted = f"{gpu.major}.{gpu.minor}+PTX" if ptx else f"{gpu.major}.{gpu.minor}"
        text = f"{gpu.major}{gpu.minor}" if self.notation == "cmake" else dotted
        return self._replace(entries=(*self.entries, *parse(text, self.notation).entries))

    def respelled(self) -> "ArchList":
        """With the numbers that its malformed entries evidently mean, such as 8.6 or sm_86 for CMake's 86."""
        mended = self._replace(malformed=())
        for major, minor, ptx in dict.fromkeys(re.findall(_ANY_SPELLING, ";".join(self.malformed))):
            mended = mended.with_gpu(Version(f"{major}.{minor}"), ptx=bool(ptx))
        return mended

    def __str__(self) -> str:
        return ";".join(dict.fromkeys(entry.text for entry in self.entries))


def _cmake_entry(text: str) -> Entry | None:
    match = re.fullmatch(_CMAKE_ENTRY, text)
    if match is None:
        return None
    return Entry(text, match["number"], machine_code=match["kind"] != "-virtual", ptx=match["kind"] != "-real")


def _dotted_entry(text: str) -> Entry | None:
    match = re.fullmatch(_DOTTED_ENTRY, text)
    if match is None:
        return None
    return Entry(text, match["major"] + match["minor"], machine_code=True, ptx=bool(match["ptx"]))


def is_keyword(text: str, notation: Notation) -> bool:
    """Whether this stands in place of a list."""
    return bool(re.fullmatch(_CMAKE_KEYWORDS if notation == "cmake" else _DOTTED_KEYWORDS, text))


def parse(text: str, notation: Notation) -> ArchList:
    if notation == "cmake":
        # CMake skips an empty entry, and the other notation refuses it.
        found = {word: _cmake_entry(word) for word in text.split(";") if word}
    else:
        for name, numbers in _GENERATIONS.items():
            text = text.replace(name, numbers)
        found = {word: _dotted_entry(word) for word in re.split("[ ;]", text)}
    entries = tuple(entry for entry in found.values() if entry)
    return ArchList(notation, entries, malformed=tuple(word for word, entry in found.items() if entry is None))
