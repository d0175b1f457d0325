"""Takes identities and secrets out of a snapshot.

Each is replaced by its own alias wherever it stands, so paths that were equal stay equal and the verdict stays too.
"""

import re
from collections.abc import Iterable
from typing import Any

from gpucompat.model.facts import Absent, Known, Unknown
from gpucompat.model.snapshot import Snapshot

# Fields whose values are our own vocabulary, or a product's name.
_KEPT = frozenset(
    [
        "source",
        "extent",
        "basis",
        "scope",
        "setting",
        "partner",
        "kind",
        "via",
        "use",
        "id",
        "outcome",
        "step",
        "selector",
        "found_by",
        "targets",
        "installer",
        "conda",
        "shell",
        "os",
        "variant",
        "family",
        "machine",
        "backend",
        "distribution",
        "gpu_name",
        "compute_mode",
        "remap",
        "fabric",
        "throttle",
        "container",
        "for_nvcc",
    ]
)
# A user or a host of such a name is hidden in home folders and after or before an @, and not as a word.
_COMMON = frozenset(
    [
        "root",
        "user",
        "admin",
        "nvidia",
        "cuda",
        "ubuntu",
        "debian",
        "linux",
        "localhost",
        "python",
        "conda",
        "local",
        "home",
        "lib",
        "bin",
        "usr",
        "opt",
        "app",
        "gpu",
        "test",
        "docker",
        "jetson",
        "tesla",
        "driver",
        "data",
        "build",
        "work",
        "host",
        "server",
        "node",
        "site",
        "main",
        "default",
        "path",
    ]
)
_SECRET_NAME = (
    r"[\w-]{0,40}(?:token|secret|password|passwd|pwd|api[_-]?key|access[_-]?key|credential|auth|signature)[\w-]{0,20}"
)
_OCTET = r"(?:25[0-5]|2[0-4][0-9]|1?[0-9]?[0-9])"
# What to call it, and the pattern. Its last group, or else all of it, is replaced.
_PATTERNS = (
    ("CREDENTIALS", r"://([^/\s]{1,300})@"),
    ("QUERY", r"://[^\s?]{1,500}\?([^\s'\"]{1,1000})"),
    ("HOST", r"://(?:\w{1,20}@)?([\w.-]{1,200})"),
    ("SECRET", rf"(?i)\b{_SECRET_NAME}['\"]? ?[=:] ?['\"]?(?:bearer |basic |token )?([^\s'\",;]{{4,500}})"),
    ("SECRET", rf"(?i)(?:--{_SECRET_NAME}|\bbearer) ([^\s'\"]{{4,500}})"),
    (
        "SECRET",
        r"(?<![A-Za-z0-9])(?:hf_|gh[pousr]_|github_pat_|glpat-|sk-|xox[abprs]-|pypi-|nvapi-|AIza|eyJ)[\w.-]{12,900}",
    ),
    (
        "SECRET",
        r"(?<![A-Za-z0-9])A[KS]IA[A-Z0-9]{16}|(?<![\w./+-])(?=[A-Za-z]{0,99}[0-9])(?=[0-9]{0,99}[A-Za-z])[A-Za-z0-9]{32,200}(?![\w/])",
    ),
    ("UUID", r"(?i)(?<![0-9a-f])[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"),
    ("UUID", r"\b(?:GPU|MIG)-([0-9a-f][0-9a-f-]{5,40})"),
    ("SERIAL", r"(?i)\bserial(?:[ _]?(?:number|no))?[ :=]{1,40}(\w{6,40})"),
    ("ADDRESS", r"(?<![\w.+/-])[\w.+-]{1,64}@[A-Za-z0-9][\w.-]{0,200}(?<!\.)"),
    ("ADDRESS", r"(?i)(?<![\w:])(?:[0-9a-f]{2}[:-]){5}[0-9a-f]{2}(?![\w:])"),
    (
        "ADDRESS",
        r"(?i)(?<![\w:])(?:(?:[0-9a-f]{1,4}:){7}[0-9a-f]{1,4}|[0-9a-f]{4}(?::[0-9a-f]{1,4}){0,5}::[0-9a-f:]{1,30})(?![\w:])",
    ),
    ("ADDRESS", rf"(?<![0-9.])(?<!so\.)(?<!==){_OCTET}(?:\.{_OCTET}){{3}}(?![0-9]|\.[0-9])"),
    ("HOST", r"(?i)\b(?:hostname|host|node|master_addr) ?[=:] ?([A-Za-z][\w.-]{1,200})"),
    ("HOST", r"(?<![\w.-])([A-Za-z][\w.-]{1,100}):[0-9]{1,8}:[0-9]{1,8} \[[0-9]"),
    (
        "HOST",
        r"(?i)(?<![\w./-])[a-z0-9][a-z0-9.-]{0,100}\.(?:com|net|org|edu|gov|io|internal|local|lan|corp|example)(?![\w.-])",
    ),
    ("USER", r"(?i)[\\/](?:users|documents and settings)[\\/]{1,2}([^\\/:;\n\"']{1,100})(?=[\\/;])"),
    ("USER", r"(?i)[\\/](?:home[0-9]?|users)[\\/]{1,2}([^\\/:;\s\"']{1,100})"),
)
_ALIAS = re.compile(r"(?:CREDENTIALS|QUERY|HOST|SECRET|UUID|SERIAL|ADDRESS|USER|HOME)[0-9]*")


class _Redactor:
    def __init__(self, snapshot: Snapshot, packages: Iterable[str]) -> None:
        host, python = snapshot.host, snapshot.python.get()
        self._aliases: dict[tuple[str, str], str] = {}
        self._counts: dict[str, int] = {}
        self._patterns = [(kind, re.compile(pattern)) for kind, pattern in _PATTERNS]
        self._done: dict[str, str] = {}
        # 10.3.9.90 is a cuRAND, not an address.
        self._versions = {str(library.version.get()) for library in snapshot.libraries}
        self._versions |= (
            {*python.packages.otherwise({}).values(), *python.conda_packages.values()} if python else set()
        )
        self._versions |= {pin.lstrip("<>=~") for one in snapshot.consumers for pin in one.requires.values()}
        self._home = (
            host.home.rstrip("/\\")
            if len(host.home) > 5 and not re.match(r"(?i)(/home|.:\\users)[/\\][^/\\]*[/\\]?$", host.home)
            else ""
        )
        self._vocabulary = (
            _COMMON
            | set(packages)
            | {library.name.lower() for library in snapshot.libraries}
            | {one.name for one in snapshot.consumers if one.kind == "framework"}
        )
        self._words: dict[str, str] = {}
        self._word_pattern: re.Pattern[str] | None = None
        for kind, word in (
            ("USER", host.user),
            ("USER", re.split(r"[/\\]", host.home.rstrip("/\\"))[-1]),
            ("HOST", host.name),
            ("HOST", host.name.partition(".")[0]),
        ):
            self._learn(kind, word)

    def _learn(self, kind: str, word: str) -> None:
        """A name that is seen in one place is hidden in every other too."""
        if len(word) > 1 and word.lower() not in self._vocabulary and not word.isdigit() and len(self._words) < 200:
            self._words.setdefault(word.lower(), self._alias(kind, word))

    def _alias(self, kind: str, value: str) -> str:
        key = kind, value.lower()
        if key not in self._aliases:
            self._counts[kind] = self._counts.get(kind, 0) + 1
            self._aliases[key] = kind + (str(self._counts[kind]) if self._counts[kind] > 1 else "")
        return self._aliases[key]

    def _replace(self, kind: str, match: re.Match[str]) -> str:
        group = match.lastindex or 0
        value = match[group]
        versioned_symbol = kind == "ADDRESS" and re.search(r"@(?:GLIBC|CXXABI|lib|[0-9]{1,2}\.[0-9]{1,2}$)", value)
        if value in self._versions or versioned_symbol or all(_ALIAS.fullmatch(part) for part in value.split("@")):
            return match[0]
        if kind in ("USER", "HOST"):
            self._learn(kind, value)
        start, end = (edge - match.start() for edge in match.span(group))
        return match[0][:start] + self._alias(kind, value) + match[0][end:]

    def text(self, text: str) -> str:
        if text not in self._done:
            clean = re.sub(re.escape(self._home) + r"(?![\w.-])", "/HOME", text) if self._home else text
            for kind, pattern in self._patterns if len(text) > 6 else ():
                clean = pattern.sub(lambda match: self._replace(kind, match), clean)  # noqa: B023
            self._done[text] = clean
        if self._word_pattern:
            return self._word_pattern.sub(lambda match: self._words.get(match[0].lower(), "USER"), self._done[text])
        return self._done[text]

    def finish_learning(self) -> None:
        """A long name is hidden inside other words too, and a very short one only as a folder."""
        edges = {2: r"(?<=[/\\]){}(?=[/\\:]|$)", 3: r"(?<![a-z0-9]){}(?![a-z0-9])", 4: r"(?<![a-z]){}(?![a-z])"}
        words = sorted(self._words, key=len, reverse=True)
        self._word_pattern = (
            re.compile("|".join(edges.get(len(word), "{}").format(re.escape(word)) for word in words), re.I)
            if words
            else None
        )

    def walk(self, value: Any, kept: bool = False) -> Any:
        if isinstance(value, str):
            return value if kept else self.text(value)
        if isinstance(value, Known):
            return Known(self.walk(value.value, kept), self.text(value.origin), value.weak)
        if isinstance(value, Absent | Unknown):
            return type(value)(self.text(value.where if isinstance(value, Absent) else value.why))
        if hasattr(value, "_fields"):
            product = type(value).__name__ in ("Gpu", "Library", "Load")
            fields = zip(value._fields, value, strict=True)
            return type(value)(*(self.walk(item, key in _KEPT or (key == "name" and product)) for key, item in fields))
        if isinstance(value, dict):
            return {key if key.isupper() else self.text(key): self.walk(item) for key, item in value.items()}
        return tuple(self.walk(item, kept) for item in value) if isinstance(value, tuple) else value


def redact(snapshot: Snapshot, packages: Iterable[str] = ()) -> Snapshot:
    """`packages` are names that stay in the text even if the user or the host has one of them."""
    redactor, gpus = _Redactor(snapshot, packages), snapshot.gpus
    if isinstance(gpus, Known):
        gpus = Known(tuple(gpu._replace(uuid="") for gpu in gpus.value), gpus.origin, gpus.weak)
    snapshot = snapshot._replace(gpus=gpus, host=snapshot.host._replace(name="", user=""))
    redactor.walk(snapshot)
    redactor.finish_learning()
    result: Snapshot = redactor.walk(snapshot)
    return result
