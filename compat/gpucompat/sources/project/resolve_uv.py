"""Runs uv's resolver, on files that we wrote, in a folder of its own. It builds nothing and installs nothing."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from gpucompat.formats import toml
from gpucompat.model.errors import InputError
from gpucompat.model.project import Platform
from gpucompat.model.record import NamedTuple
from gpucompat.model.requirement import canonical
from gpucompat.sources.project.remote_index import is_a_page_of_links
from gpucompat.sources.project.remote_requires import USUAL_PYTHON
from gpucompat.sources.project.remote_settings import Settings, without_login

# A resolution takes hundreds of requests, and `timeout` is for one.
TIMEOUTS_FOR_A_RUN = 30
# The levels of glibc that --python-platform has a name for.
_GLIBC_MINORS = (17, 28, *range(31, 41))
# uv's other variables could add requirements, indexes or credentials.
_KEPT_VARIABLES = (
    "UV_CACHE_DIR", "UV_CONCURRENT_DOWNLOADS", "UV_EXCLUDE_NEWER", "UV_HTTP_RETRIES", "UV_HTTP_TIMEOUT",
    "UV_NATIVE_TLS", "UV_NO_CACHE", "UV_OFFLINE", "UV_SYSTEM_CERTS",
)  # fmt: skip
_FOR_OWN_INDEXES = ("UV_CREDENTIALS_DIR", "UV_INDEX_STRATEGY", "UV_KEYRING_PROVIDER")
_PIN = re.compile(
    r"^(?P<name>[\w.-]+)(?:\[(?P<extras>[^\]]*)\])?==(?P<version>\S+)[^#\n]*(?:# via (?P<via>.*))?"
    r"(?:\n +# from (?P<index>\S+))?",
    re.MULTILINE,
)
_LONGEST_REASON = 500


class StandIn(NamedTuple):
    """A release that uv may choose though it has no wheel of it, with the requirements that it is to assume."""

    name: str
    version: str
    requires: tuple[str, ...] = ()


class Question(NamedTuple):
    requirements: tuple[str, ...]  # each a name with its extras and specifier
    indexes: tuple[str, ...] = ()  # the project's
    stand_ins: tuple[StandIn, ...] = ()
    excluded: tuple[str, ...] = ()
    preferred: tuple[str, ...] = ()  # NAME==RELEASE
    is_closed: bool = False
    constraints: tuple[str, ...] = ()
    overrides: tuple[str, ...] = ()


class Pin(NamedTuple):
    version: str
    extras: tuple[str, ...]
    required_by: tuple[str, ...]
    index_url: str


class Unresolved(Exception):
    """Its text is the reason, in one line."""

    def __init__(self, reason: str, lacking_wheels: tuple[str, ...] = ()) -> None:
        super().__init__(reason)
        self.lacking_wheels = lacking_wheels


def _program() -> str:
    try:
        from uv import find_uv_bin

        return find_uv_bin()
    except (ImportError, FileNotFoundError):
        found = shutil.which("uv")
    if found is None:
        raise InputError("--resolve needs uv, which is neither installed here nor on PATH: pip install uv")
    return found


def _target(platform: Platform) -> str:
    if platform.os == "windows":
        return f"{platform.machine}-pc-windows-msvc"
    # uv's own default is 2.28, which silently passes over the releases that need more.
    minors = [minor for minor in _GLIBC_MINORS if platform.glibc is None or minor <= platform.glibc.minor]
    return f"{platform.machine}-manylinux_2_{max(minors, default=_GLIBC_MINORS[0])}"


def _failure(output: str) -> Unresolved:
    text = " ".join(re.sub("[\u00d7\u2500-\u257f\u25b6]", " ", without_login(output)).split())
    lacking = re.findall(r"Wheels are required for `([^`]+)`", text)
    reason = text.partition(" hint: ")[0].removeprefix("error: ").replace(" cause: ", ": ")
    reason = re.sub(r"^No solution found when resolving dependencies:+ ", "", reason) or "uv failed without a word"
    if len(reason) > _LONGEST_REASON:
        # The first cause is at the start, and the conclusion at the end.
        reason = f"{reason[: _LONGEST_REASON // 2]} ... {reason[-_LONGEST_REASON // 2 :]}"
    if "matching Python" in text or "Python version" in text:
        reason += " Name the project's Python with --python."
    return Unresolved(reason, tuple(map(canonical, lacking)))


def _value(value: object) -> str:
    """For text, lists and booleans, JSON is TOML."""
    return json.dumps(value, ensure_ascii=False, default=str)


class Uv:
    def __init__(self, settings: Settings, platform: Platform, timeout: float, environ: Mapping[str, str]) -> None:
        self._settings, self._platform, self._timeout, self._environ = settings, platform, timeout, environ

    @cached_property
    def program(self) -> str:
        """Raises InputError if there is none."""
        return _program()

    @cached_property
    def default_index(self) -> str:
        if self._settings.default:
            return self._settings.default.url
        try:
            listed = re.search(r"^--index-url (\S+)", self._run(Question(()), "--emit-index-url"), re.MULTILINE)
        except Unresolved as error:
            raise InputError(f"--resolve can't use {self.program}: {error}") from None
        if listed is None:
            raise InputError(f"--resolve can't use {self.program}: it names no index")
        return listed[1]

    def _has_strangers(self, question: Question) -> bool:
        return any(self._settings.index_at(url) is None for url in question.indexes)

    def _configuration(self, question: Question) -> str:
        """The credentials go here, in a folder that only the user can read, and not on a command line."""
        settings = self._settings
        options = {**settings.for_uv, "allow-insecure-host": list(settings.insecure_hosts)}
        if self._has_strangers(question):
            options.pop("keyring-provider", None)
        if question.indexes:
            # The project's index has the last word on what it holds, and the user's fill in the rest.
            options["index-strategy"] = "unsafe-first-match"
        elif settings.are_pips:
            options["index-strategy"] = "unsafe-best-match"
        options["find-links"] = ["stand-ins", *filter(is_a_page_of_links, question.indexes)]
        lines = [f"{key} = {_value(value)}" for key, value in options.items()]
        urls = [url for url in question.indexes if not is_a_page_of_links(url)]
        if settings.are_pips and settings.extra:
            # pip has no order among its indexes, and an additional one often holds only a few old releases.
            urls.append(settings.default.with_login if settings.default else "")
        for url in [*urls, *(one.with_login for one in settings.extra)]:
            if url or question.requirements:
                lines += ["[[index]]", f"url = {_value(url or self.default_index)}"]
        if settings.default:
            lines += ["[[index]]", f"url = {_value(settings.default.with_login)}", "default = true"]
        for one in question.stand_ins:
            fields = {"name": one.name, "version": one.version, "requires-dist": one.requires}
            lines += ["[[dependency-metadata]]", *(f"{key} = {_value(value)}" for key, value in fields.items())]
        return "\n".join(lines)

    def _variables(self, question: Question, folder: Path) -> dict[str, str]:
        has_strangers = self._has_strangers(question)
        kept = _KEPT_VARIABLES if has_strangers else _KEPT_VARIABLES + _FOR_OWN_INDEXES
        variables = {name: value for name, value in self._environ.items() if name in kept or name[:3] != "UV_"}
        variables.setdefault("UV_HTTP_TIMEOUT", str(max(1, round(self._timeout))))
        if os.path.isfile(self._settings.certificates):
            variables["SSL_CERT_FILE"] = os.path.abspath(self._settings.certificates)
        if self._settings.client_certificate:
            variables["SSL_CLIENT_CERT"] = os.path.abspath(self._settings.client_certificate)
        # uv would offer these to any server that asks. The logins of the user's own indexes are in their URLs.
        variables["NETRC"] = str(folder / "netrc")
        if has_strangers:
            variables["UV_CREDENTIALS_DIR"] = str(folder / "credentials")
            for name in ("SSL_CLIENT_CERT", "HF_TOKEN", "PYX_API_KEY", "PYX_AUTH_TOKEN"):
                variables.pop(name, None)
        return variables

    def _write(self, question: Question, folder: Path) -> None:
        files = {
            "uv.toml": self._configuration(question),
            "wanted.in": "\n".join(question.requirements),
            "constraints.txt": "\n".join(question.constraints),
            "overrides.txt": "\n".join(question.overrides),
            "excluded.txt": "\n".join(question.excluded),
            # uv keeps the pins that it finds in its output, where they still satisfy.
            "pins.txt": "\n".join(question.preferred),
            "netrc": "",
        }
        # uv has their metadata from the configuration, so it never opens these.
        files |= {
            f"stand-ins/{one.name.replace('-', '_')}-{one.version}-py3-none-any.whl": "" for one in question.stand_ins
        }
        (folder / "stand-ins").mkdir()
        for name, text in files.items():
            (folder / name).write_text(text, encoding="utf-8")

    def _run(self, question: Question, *options: str) -> str:
        command = [self.program, "pip", "compile", "wanted.in", "--config-file", "uv.toml", "--no-build", *options]
        command += ["--python", sys.executable, "--no-python-downloads", "--python-platform", _target(self._platform)]
        command += ["--python-version", str(self._platform.python or USUAL_PYTHON), "--no-header", "--color", "never"]
        command += ["--excludes", "excluded.txt"] if question.excluded else []
        command += ["--constraints", "constraints.txt"] if question.constraints else []
        command += ["--overrides", "overrides.txt"] if question.overrides else []
        command += ["--no-deps"] if question.is_closed else []
        allowed = TIMEOUTS_FOR_A_RUN * self._timeout
        try:
            with tempfile.TemporaryDirectory(prefix="gpucompat-") as folder:
                self._write(question, Path(folder))
                done = subprocess.run(
                    command,
                    cwd=folder,
                    env=self._variables(question, Path(folder)),
                    stdin=subprocess.DEVNULL,
                    capture_output=True,
                    encoding="utf-8",
                    errors="replace",
                    timeout=allowed,
                    check=False,
                )
        except subprocess.TimeoutExpired:
            raise Unresolved(f"uv did not finish within {allowed:g} s") from None
        except OSError as error:
            raise Unresolved(f"uv could not be run ({error.strerror})") from None
        if done.returncode:
            raise _failure(re.sub(r"(?m)^warning: .*", "", done.stderr))
        return done.stdout

    def pins(self, question: Question) -> dict[str, Pin]:
        """Raises Unresolved."""
        layout = ("--annotation-style", "line", "--no-strip-extras", "--emit-index-annotation")
        return {
            canonical(match["name"]): Pin(
                version=match["version"],
                extras=tuple((match["extras"] or "").replace(",", " ").split()),
                required_by=tuple((match["via"] or "").split(", ")),
                index_url=without_login(match["index"] or ""),
            )
            for match in _PIN.finditer(self._run(question, "--output-file", "pins.txt", *layout))
        }

    def wheel_urls(self, question: Question, pins: dict[str, Pin]) -> dict[str, list[str]]:
        """uv gives the edges only in one format, and the URLs only in another. Raises Unresolved."""
        exact = tuple(f"{name}==={pin.version}" for name, pin in pins.items())
        lock = self._run(question._replace(requirements=exact, is_closed=True), "--format", "pylock.toml")
        return {
            package["name"]: [without_login(wheel["url"]) for wheel in package.get("wheels", []) if "url" in wheel]
            for package in toml.parse_text(lock).get("packages", [])
        }
