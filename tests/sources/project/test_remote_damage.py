"""What a server or a file of settings holds may be anything."""

import gzip
import lzma
import os
import tarfile
import zipfile

import pytest

from gpucompat.model.errors import InputError
from gpucompat.model.project import Platform
from gpucompat.sources.project.remote_archive import Archive, source_metadata
from gpucompat.sources.project.remote_file import RemoteError
from gpucompat.sources.project.remote_index import Indexes
from gpucompat.sources.project.remote_requires import parsed
from gpucompat.sources.project.remote_settings import user_settings
from tests.support import trees
from tests.support.fuzz.remote import OneFile, zipped

INDEX = "https://index.invalid/simple"
INFO = b"Requires-Dist: torch\n"


def files_on(page):
    return Indexes(OneFile(page + b'<a href="a-1.tar.gz">'), lambda: INDEX).files("a", ())


@pytest.mark.parametrize("odd", [b"<![odd]>", b"<![[a]]>", b"<![ ]>", b"<![CDATA[a]]>", b"<![if IE]>"])
def test_a_marked_section_hides_no_link(odd):
    assert [file.name for file in files_on(odd)] == ["a"]


def test_an_endless_character_reference_is_the_servers_fault():
    with pytest.raises(RemoteError, match="not sound HTML"):
        files_on(b"&#" + b"9" * 5000 + b";")


@pytest.mark.parametrize("method", [zipfile.ZIP_LZMA, zipfile.ZIP_BZIP2])
def test_a_member_that_would_be_unpacked_without_a_limit_is_refused(method):
    archive = Archive(OneFile(zipped({"a-1.dist-info/METADATA": INFO}, method)), f"{INDEX}/a.whl")
    with pytest.raises(RemoteError, match="another method"):
        archive.metadata()


def test_a_source_archive_is_read_past_a_large_member():
    packed = gzip.compress(trees.tar({"a-1/large": bytes(3 << 20), "a-1/PKG-INFO": INFO}))
    assert source_metadata(OneFile(packed), f"{INDEX}/a-1.tar.gz").requires == ("torch",)


def test_a_source_archive_that_would_fill_the_memory_is_refused():
    endless_name = tarfile.TarInfo("a" * (3 << 20)).tobuf(tarfile.GNU_FORMAT)
    rest = trees.tar({"a-1/PKG-INFO": INFO})
    for packed in (gzip.compress(endless_name + rest), lzma.compress(rest)):
        with pytest.raises(RemoteError, match="not a sound archive"):
            source_metadata(OneFile(packed), f"{INDEX}/a-1.tar.gz")


@pytest.mark.parametrize("key", ["extra-index-url", "allow-insecure-host", "pip.extra-index-url"])
@pytest.mark.parametrize("value", ["1", '"host.example"', "[[]]"])
def test_a_list_in_uvs_settings_must_hold_texts(tmp_path, key, value):
    file = trees.write(tmp_path / "uv.toml", f"{key} = {value}")
    with pytest.raises(InputError, match="as a list of texts"):
        user_settings({"UV_CONFIG_FILE": str(file), "PIP_CONFIG_FILE": os.devnull, "NETRC": os.devnull})


def test_a_python_of_thousands_of_digits_rules_nothing_out():
    file, _ = files_on(b'<a href="a-2.tar.gz" data-requires-python="&gt;=' + b"9" * 5000 + b'">')
    assert file.allows(Platform())


def test_a_requirement_that_packaging_would_stumble_on_keeps_at_most_its_name():
    lines = ["torch==" + "9" * 5000, "jax; " + "(" * 2000]
    assert [str(one) for one in parsed(lines)] == ["torch"]
