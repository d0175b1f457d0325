"""Files on a package index, read in parts, with a count of the bytes that arrive."""

import contextlib
import io
import os
import re
import threading
import time
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

import requests
from requests.adapters import HTTPAdapter
from urllib3.util import Retry

from gpucompat.model.record import NamedTuple
from gpucompat.model.release import VERSION
from gpucompat.sources.project.remote_settings import Settings, origin

LARGEST_WITHOUT_RANGES = 16 << 20
LARGEST_RANGE = 32 << 20
_LEAST_RANGE = 16 << 10
# The timeout is for each read, so a server that trickles is stopped after this many of them.
_TIMEOUTS_FOR_AN_ANSWER = 12


class RemoteError(Exception):
    """Why a file could not be had, in a few words that hold no URL, since one can hold credentials."""


class NotThere(RemoteError):
    pass


class Answer(NamedTuple):
    url: str  # after redirects
    body: bytes
    size: int  # of the whole file


class Network:
    """May be shared by threads."""

    def __init__(self, settings: Settings, timeout: float) -> None:
        self.settings, self.timeout = settings, timeout
        self.bytes_read = 0
        self._lock = threading.Lock()
        self._session = requests.Session()
        # Otherwise requests offers the `default` entry of .netrc to every server.
        self._session.trust_env = False
        self._session.headers["User-Agent"] = f"gpucompat/{VERSION}"
        retry = Retry(
            total=2,
            other=0,
            status_forcelist=(408, 429, 500, 502, 503, 504),
            backoff_factor=0.25,
            raise_on_status=False,
            respect_retry_after_header=False,
        )
        for scheme in ("http://", "https://"):
            self._session.mount(scheme, HTTPAdapter(max_retries=retry))

    def close(self) -> None:
        self._session.close()

    def _count(self, size: int) -> None:
        with self._lock:
            self.bytes_read += size

    @contextlib.contextmanager
    def _request(self, url: str, headers: dict[str, str]) -> Iterator[requests.Response]:
        try:
            own = self.settings.index_at(url)
            hosts = {host.rpartition("://")[2] for host in self.settings.insecure_hosts}
            is_insecure = bool(hosts & {origin(url)[1], urlsplit(url).hostname})
            with self._session.get(
                url,
                headers=headers,
                auth=own.login if own else None,
                cert=(own and self.settings.client_certificate) or None,
                verify=False if is_insecure else self.settings.certificates or True,
                proxies=requests.utils.get_environ_proxies(url),
                timeout=self.timeout,
                stream=True,
            ) as response:
                if response.status_code not in (200, 206):
                    # Indexes that are kept in a bucket answer 403 for a name that they lack.
                    kind = NotThere if response.status_code in (403, 404) else RemoteError
                    raise kind(f"the server answered {response.status_code}")
                yield response
        except requests.exceptions.SSLError:
            raise RemoteError("its TLS certificate is not trusted") from None
        except ValueError:
            raise RemoteError("its URL is not usable") from None
        except OSError as error:
            # requests reports a read that timed out as a ConnectionError, so only its text tells the two apart.
            late = "timed out" in str(error)
            raise RemoteError(f"no answer in {self.timeout:g} s" if late else "the connection failed") from None

    def _body(self, response: requests.Response, limit: int) -> bytes:
        allowed = _TIMEOUTS_FOR_AN_ANSWER * self.timeout
        data, deadline = bytearray(), time.monotonic() + allowed
        for chunk in response.iter_content(_LEAST_RANGE):
            data += chunk
            if len(data) > limit:
                raise RemoteError(f"the server sent more than the {limit:,} bytes that we take")
            if time.monotonic() > deadline:
                raise RemoteError(f"it did not arrive within {allowed:g} s")
        return bytes(data)

    def _local(self, url: str, start: int, size: int) -> Answer:
        """Only the user's settings may lead to a file of this machine."""
        if self.settings.index_at(url) is None:
            raise RemoteError("it is a file of this machine")
        path = url2pathname(urlsplit(url).path)
        path = os.path.join(path, "index.html") if os.path.isdir(path) else path
        if not os.path.isfile(path):
            raise NotThere("there is no such file")
        try:
            with open(path, "rb") as file:
                file.seek(start)
                return Answer(url, file.read(size), os.path.getsize(path))
        except OSError as error:
            raise RemoteError(f"it can't be read ({error.strerror})") from None

    def page(self, url: str) -> Answer:
        """A page of an index. Pages are not counted."""
        if url.startswith("file:"):
            return self._local(url, 0, LARGEST_RANGE)
        with self._request(url, {"Accept": "text/html"}) as response:
            body = self._body(response, LARGEST_RANGE)
            return Answer(response.url, body, len(body))

    def part(self, url: str, start: int, size: int) -> Answer:
        """A server that knows no ranges gives the whole file, if that is small."""
        if url.startswith("file:"):
            answer = self._local(url, start, size)
        else:
            headers = {"Range": f"bytes={start}-{start + size - 1}", "Accept-Encoding": "identity"}
            with self._request(url, headers) as response:
                answer = self._answer_to_range(response, start, size)
        self._count(len(answer.body))
        return answer

    def _answer_to_range(self, response: requests.Response, start: int, size: int) -> Answer:
        if response.status_code == 200:
            if start or int(response.headers.get("Content-Length", 0)) > LARGEST_WITHOUT_RANGES:
                raise RemoteError("the server does not send parts of files, and this one is too large to take whole")
            body = self._body(response, LARGEST_WITHOUT_RANGES)
            return Answer(response.url, body, len(body))
        sent = re.fullmatch(r"bytes (\d{1,15})-\d+/(\d{1,15})", response.headers.get("Content-Range", ""))
        if sent is None or int(sent[1]) != start:
            raise RemoteError("the server sent another part than the one asked for")
        return Answer(response.url, self._body(response, size), int(sent[2]))


class RangedFile(io.BufferedIOBase):
    """A remote file for zipfile and tarfile. Its reads raise RemoteError."""

    def __init__(self, network: Network, url: str) -> None:
        first = network.part(url, 0, 1)
        self._network, self._url, self.size = network, first.url, first.size
        self._at = 0
        self._held_from, self._held = 0, first.body
        self._expected_end = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._at = max(0, (0, self._at, self.size)[whence] + offset)
        return self._at

    def expect(self, end: int) -> None:
        """Says how far the next reads will go, so that few requests fetch it, and nothing beyond it."""
        self._expected_end = end

    def _fetch(self, needed: int) -> None:
        ahead = min(self._expected_end - self._at, LARGEST_RANGE // 4)
        size = min(max(needed, ahead, _LEAST_RANGE), self.size - self._at)
        answer = self._network.part(self._url, self._at, size)
        if answer.size != self.size or len(answer.body) < size:
            raise RemoteError("it was cut off, or changed as it was read")
        self._held_from, self._held = self._at, answer.body

    def read(self, size: Any = -1) -> bytes:
        end = self.size if size is None or size < 0 else min(self._at + size, self.size)
        if end - self._at > LARGEST_RANGE:
            raise RemoteError(f"its list of files takes more than {LARGEST_RANGE >> 20} MB")
        data = b""
        while self._at < end:
            if not 0 <= self._at - self._held_from < len(self._held):
                self._fetch(end - self._at)
            piece = self._held[self._at - self._held_from : end - self._held_from]
            data += piece
            self._at += len(piece)
        return data
