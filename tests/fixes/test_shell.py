"""Commands as this user's shell and installer want them."""

import shutil
import subprocess

import pytest

from tests.support.snapshots import machine, shell_of, with_host, with_python

AWKWARD = '/opt/my libs/it\'s $HOME `x` "q":/b\\c'


def shell(kind, **python):
    snapshot = machine(os="windows" if kind == "powershell" else "linux")
    # On Windows the commands are PowerShell's, whatever shell was seen.
    seen = "sh" if kind == "powershell" else kind
    return shell_of(with_python(with_host(snapshot, shell=seen), **python))


@pytest.mark.linux
@pytest.mark.parametrize(("kind", "value"), [("sh", AWKWARD), ("bash", AWKWARD), ("bash", "/a\nb\x1b[0m")])
def test_a_value_survives_the_real_shell(kind, value):
    command = shell(kind).set("X", value)
    assert command.isprintable()
    script = f'{command}; printf %s "$X"'
    assert subprocess.run([shutil.which(kind), "-c", script], capture_output=True, text=True).stdout == value


@pytest.mark.parametrize(
    ("kind", "value", "command"),
    [
        ("bash", "/a:/b", "export X=/a:/b"),
        ("bash", "/a b", "export X='/a b'"),
        ("bash", "\t\udcff", "export X=$'\\x09\\xff'"),
        ("zsh", "\t", "export X=$'\\x09'"),
        ("sh", "\t", "export X='\t'"),
        ("bash", None, "unset X"),
        ("fish", "/a:/b", "set -gx X /a:/b"),
        ("fish", "it's\\", "set -gx X 'it\\'s\\\\'"),
        ("fish", None, "set -e X"),
        ("csh", "/a b", "setenv X '/a b'"),
        ("tcsh", None, "unsetenv X"),
        ("powershell", "C:\\b", "$env:X = 'C:\\b'"),
        ("powershell", "C:\\it's;D:\\b", "$env:X = 'C:\\it''s;D:\\b'"),
        ("powershell", "it\u2019s", "$env:X = 'it\u2019\u2019s'"),
        ("powershell", "", "$env:X = ''"),
        ("powershell", None, "Remove-Item Env:X"),
    ],
    ids=ascii,
)
def test_setting_a_variable(kind, value, command):
    assert shell(kind).set("X", value) == command


@pytest.mark.parametrize(
    ("kind", "python", "command"),
    [
        ("bash", "", "python -m pip install 'torch<3'"),
        ("bash", "/my env/python", "'/my env/python' -m pip install 'torch<3'"),
        ("powershell", "C:\\env\\python.exe", "C:\\env\\python.exe -m pip install 'torch<3'"),
        ("powershell", "C:\\My Env\\python.exe", "& 'C:\\My Env\\python.exe' -m pip install 'torch<3'"),
    ],
)
def test_calling_python(kind, python, command):
    assert shell(kind, executable=python).pip("install", ["torch<3"]) == command


def test_installers():
    assert shell("sh", installer="uv").pip("uninstall", ["a"]) == "uv pip uninstall --python /env/bin/python a"
    mamba = shell("sh", conda="mamba")
    assert mamba.conda("install", ["cudnn<10"]) == "mamba install -y -p /env -c conda-forge 'cudnn<10'"
    assert shell("sh").conda("remove", ["cudnn"]) == "conda remove -y -p /env cudnn"
