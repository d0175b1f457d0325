"""The user's own indexes, credentials and certificates, from uv's settings or else from pip's.

https://docs.astral.sh/uv/concepts/configuration-files/
https://pip.pypa.io/en/stable/topics/configuration/
"""

import configparser
import netrc
import os
import re
import sys
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from gpucompat.formats import encoding, toml
from gpucompat.formats.blob import FormatError
from gpucompat.model.errors import InputError
from gpucompat.model.record import NamedTuple

Login = tuple[str, str]
# Those of uv's settings that say how to reach an index and what to take from it. The others could name code to build.
_PASSED_TO_UV = (
    "allow-insecure-host", "cache-dir", "exclude-newer", "index-strategy", "keyring-provider", "native-tls", "no-cache",
    "offline", "system-certs",
)  # fmt: skip


class UserIndex(NamedTuple):
    url: str  # without credentials
    login: Login | None = None

    @property
    def with_login(self) -> str:
        if self.login is None:
            return self.url
        user, password = (quote(part, safe="") for part in self.login)
        return self.url.replace("://", f"://{user}:{password}@", 1)


class Settings(NamedTuple):
    default: UserIndex | None = None  # None where the user leaves it to the installer
    extra: tuple[UserIndex, ...] = ()
    are_pips: bool = False
    certificates: str = ""  # a file or folder of authorities
    client_certificate: str = ""
    insecure_hosts: tuple[str, ...] = ()
    for_uv: dict[str, Any] = {}

    def index_at(self, url: str) -> UserIndex | None:
        """The user's index on the server of `url`. No other server is ever given a credential."""
        indexes = [one for one in (self.default, *self.extra) if one and origin(one.url) == origin(url)]
        return max(indexes, key=lambda one: (url.startswith(one.url), one.login is not None), default=None)


def origin(url: str) -> tuple[str, str]:
    parts = urlsplit(url)
    usual_port = ":443" if parts.scheme == "https" else ":80"
    return parts.scheme, parts.netloc.rpartition("@")[2].lower().removesuffix(usual_port)


def without_login(url: str) -> str:
    return re.sub(r"(?<=://)[^/\s]*@", "", url)


def _text(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return encoding.decode(file.read(toml.LARGEST))
    except OSError:
        return ""


def _config_folders(environ: Mapping[str, str]) -> list[str]:
    """The system's, then the user's."""
    if sys.platform == "win32":
        return [environ[name] for name in ("PROGRAMDATA", "APPDATA") if name in environ]
    shared = (environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")
    return ["/etc", *reversed(shared), environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")]


def _uv_file(environ: Mapping[str, str]) -> dict[str, Any]:
    paths = [os.path.join(folder, "uv", "uv.toml") for folder in _config_folders(environ)]
    if environ.get("UV_CONFIG_FILE"):
        paths = [environ["UV_CONFIG_FILE"]]
    elif environ.get("UV_NO_CONFIG", "").lower() in ("1", "true"):
        paths = []
    merged: dict[str, Any] = {}
    for path in paths:
        try:
            document = toml.parse_text(_text(path))
        except FormatError as error:
            raise InputError(f"{path}: {error}") from None
        for_pip, indexes = document.get("pip", {}), document.get("index", [])
        are_tables = isinstance(indexes, list) and all(isinstance(one, dict) and "url" in one for one in indexes)
        if not (are_tables and isinstance(for_pip, dict)):
            raise InputError(f"{path}: write [pip] as a table, and each index as [[index]] with a url")
        merged = {**merged, **document, **for_pip, "index": indexes + merged.get("index", [])}
        for key in ("extra-index-url", "allow-insecure-host"):
            listed = merged.get(key, [])
            if not isinstance(listed, list) or not all(isinstance(one, str) for one in listed):
                raise InputError(f"{path}: write {key} as a list of texts")
    return merged


def _pip_options(environ: Mapping[str, str]) -> dict[str, str]:
    name = "pip.ini" if sys.platform == "win32" else "pip.conf"
    folders = [os.path.join(folder, "pip") for folder in _config_folders(environ)]
    older = os.path.expanduser("~/pip" if sys.platform == "win32" else "~/.pip")
    folders = [*folders[:-1], "/etc", older, *folders[-1:], environ.get("VIRTUAL_ENV") or sys.prefix]
    chosen = environ.get("PIP_CONFIG_FILE", "")
    paths = [] if chosen == os.devnull else [*(os.path.join(folder, name) for folder in folders), chosen]
    parser = configparser.RawConfigParser(strict=False)
    for path in paths:
        try:
            parser.read_string(_text(path))
        except (configparser.Error, FormatError):
            # The parser's own message quotes the line, which may hold a password.
            raise InputError(f"{path}: it is not a valid configuration file of pip") from None
    written = [item for section in ("global", "install") if section in parser for item in parser.items(section)]
    written += [(key.removeprefix("PIP_"), value) for key, value in environ.items() if key.startswith("PIP_")]
    return {key.lower().replace("_", "-"): value for key, value in written if value}


def _netrc_login(host: str, environ: Mapping[str, str]) -> Login | None:
    try:
        entry = netrc.netrc(environ.get("NETRC") or os.path.expanduser("~/.netrc")).authenticators(host)
    except (OSError, ValueError, netrc.NetrcParseError):
        return None
    return (entry[0], entry[2] or "") if entry else None


def _index(written: str, environ: Mapping[str, str], name: str = "") -> UserIndex:
    """uv's variables write a named index as NAME=URL."""
    if named := re.fullmatch(r"([\w.-]+)=(.+)", written):
        name, written = named[1], named[2]
    try:
        parts = urlsplit(written)
    except ValueError:
        raise InputError("an index in uv's or pip's settings is not a usable URL") from None
    url = without_login(written).rstrip("/")
    if parts.username:
        return UserIndex(url, (unquote(parts.username), unquote(parts.password or "")))
    prefix = f"UV_INDEX_{re.sub(r'[^A-Z0-9]', '_', name.upper())}"
    login = environ.get(f"{prefix}_USERNAME", ""), environ.get(f"{prefix}_PASSWORD", "")
    return UserIndex(url, login if name and any(login) else _netrc_login(parts.hostname or "", environ))


def _uv_indexes(file: dict[str, Any], environ: Mapping[str, str]) -> tuple[list[UserIndex], list[UserIndex]]:
    """Those that would be the default, and the others, each in uv's order of priority."""

    def in_variables(*names: str) -> list[UserIndex]:
        return [_index(word, environ) for name in names for word in environ.get(name, "").split()]

    defaults, extra = in_variables("UV_DEFAULT_INDEX", "UV_INDEX_URL"), in_variables("UV_INDEX", "UV_EXTRA_INDEX_URL")
    for table in file.get("index", []):
        index = _index(str(table["url"]), environ, str(table.get("name", "")))
        if table.get("default"):
            defaults.append(index)
        elif not table.get("explicit"):
            extra.append(index)
    if "index-url" in file:
        defaults.append(_index(str(file["index-url"]), environ))
    return defaults, extra + [_index(str(url), environ) for url in file.get("extra-index-url", [])]


def user_settings(environ: Mapping[str, str]) -> Settings:
    """A project's own uv.toml and pyproject.toml are never asked: they are a stranger's."""
    uv, pip = _uv_file(environ), _pip_options(environ)
    defaults, extra = _uv_indexes(uv, environ)
    are_pips = not (defaults or extra)
    if are_pips:
        defaults = [_index(url, environ) for url in pip.get("index-url", "").split()]
        extra = [_index(url, environ) for url in pip.get("extra-index-url", "").split()]
    authorities = [environ.get("SSL_CERT_FILE"), pip.get("cert")]
    authorities += [environ.get(name) for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_DIR")]
    insecure = [*uv.get("allow-insecure-host", []), *environ.get("UV_INSECURE_HOST", "").split()]
    return Settings(
        default=defaults[0] if defaults else None,
        extra=tuple(extra),
        are_pips=are_pips,
        certificates=next((path for path in authorities if path and os.path.exists(path)), ""),
        client_certificate=environ.get("SSL_CLIENT_CERT") or pip.get("client-cert", ""),
        insecure_hosts=(*insecure, *pip.get("trusted-host", "").split()),
        for_uv={key: uv[key] for key in _PASSED_TO_UV if key in uv},
    )
