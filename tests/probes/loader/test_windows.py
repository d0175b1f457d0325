"""Each step of Windows' search, taken and not taken. The wine tier holds the model to a real loader."""

import pytest

from gpucompat.model import search
from gpucompat.model.consumer import Copy
from tests.support.loader import winner

# On Linux a backslash is part of a folder's name, which lets these trees hold Windows' own folders.
pytestmark = pytest.mark.linux
SYSTEM = "/win\\System32"
MACHINES = {"i386": 0x14C, "x86_64": 0x8664, "aarch64": 0xAA64}
SAFE_STEPS = [
    Copy("/package/a.dll", "the folder of the file that is opened"),
    Copy("/python/a.dll", "the program's folder"),
    Copy("/added/a.dll", "os.add_dll_directory", "/added"),
    Copy("/later/a.dll", "os.add_dll_directory", "/later"),
    Copy(f"{SYSTEM}/a.dll", search.SYSTEM_FOLDER),
]
STANDARD_STEPS = [
    Copy("/win\\System/a.dll", "the Windows folder"),
    Copy("/win/a.dll", "the Windows folder"),
    Copy("/cwd/a.dll", "the current folder"),
    Copy("/on path/a.dll", search.PATH, '"/on path"'),
    Copy("/cwd/sub/a.dll", search.PATH, "sub"),
]


@pytest.fixture
def python(root):
    """Starts an interpreter on a machine that has a.dll at every step of the search."""
    root.dll("/python/python.exe", dll=False)
    root.dll("/package/extension.pyd")
    for copy in SAFE_STEPS + STANDARD_STEPS:
        root.dll(copy.path)

    def start(**options):
        process = root.windows("/python/python.exe", PATH='"/on path";;sub', **options)
        process.add_folder("/added")
        process.add_folder("/later")
        return process

    return start


def test_an_extension_of_python_does_not_search_path(python):
    process = python()
    assert list(process.candidates("a.dll", process.open("/package/extension.pyd", "a test"))) == SAFE_STEPS


def test_before_python_3_8_it_does(python):
    process = python()
    process.searches_path = True
    extension = process.open("/package/extension.pyd", "a test")
    assert list(process.candidates("a.dll", extension)) == SAFE_STEPS + STANDARD_STEPS


def test_so_does_a_file_that_native_code_opens(python):
    process = python()
    opened = process.open("/package/extension.pyd", "a test", native=True)
    assert list(process.candidates("a.dll", opened)) == SAFE_STEPS + STANDARD_STEPS


def test_so_does_the_program_itself(python):
    process = python()
    steps = SAFE_STEPS[1:] + STANDARD_STEPS
    assert list(process.candidates("a.dll", process.main)) == steps
    assert list(process.candidates("a.dll", None)) == steps
    assert [f"{folder}/a.dll" for folder in process.search_folders()] == [copy.path for copy in steps]


def test_on_another_system_only_the_programs_own_folders_are_known(python):
    assert list(python(system="linux").candidates("a.dll", None)) == SAFE_STEPS[1:4]


def test_a_fork_adds_folders_for_itself(root):
    parent = root.windows(system="linux")
    child = parent.fork()
    child.add_folder("/added")
    assert (list(parent.search_folders()), list(child.search_folders())) == ([], ["/added"])


@pytest.mark.parametrize(("native", "missing"), [(True, set()), (False, {"far.dll"})])
def test_imports_of_imports_are_searched_for_as_those_of_the_opened_file(root, native, missing):
    root.dll("/package/extension.pyd", "middle.dll")
    root.dll("/added/middle.dll", "inner.dll")
    root.dll("/added/inner.dll", "near.dll", "far.dll")
    root.dll("/package/near.dll")
    root.dll("/path/far.dll")
    process = root.windows(PATH="/path")
    process.add_folder("/added")
    process.open("/package/extension.pyd", "a test", native=native)
    assert process.missing() == missing


@pytest.mark.parametrize(("by_a_file", "missing"), [(True, set()), (False, {"far.dll"})])
def test_what_a_file_requests_is_opened_by_native_code(root, by_a_file, missing):
    root.dll("/package/extension.pyd")
    root.dll("/added/part.dll", "far.dll")
    root.dll("/path/far.dll")
    process = root.windows(PATH="/path")
    process.add_folder("/added")
    extension = process.open("/package/extension.pyd", "a test")
    process.request("part.dll", extension if by_a_file else None)
    assert process.missing() == missing


def test_names_ignore_case_and_a_loaded_one_answers_first(root):
    root.dll("/wheel/Cudart.DLL")
    root.dll("/app/main.exe", "MIXED.dll", dll=False)
    root.dll("/app/Mixed.Dll")
    root.dll("/app/cudart.dll")
    process = root.windows("/app/main.exe")
    opened = process.open("/wheel/Cudart.DLL", "a test")
    assert winner(process, "mixed.DLL").path == "/app/Mixed.Dll"
    assert process.request("CUDART.dll", process.main).loaded is opened


def test_a_folder_of_that_name_is_passed_over(root):
    root.folder("/first/a.dll")
    root.dll("/second/a.dll")
    assert root.windows(PATH="/first;/second").request("a.dll", None).loaded.how.entry == "/second"


def test_a_file_that_is_no_dll_ends_the_search(root):
    root.write("/first/a.dll", "text")
    root.dll("/second/a.dll")
    found = root.windows(PATH="/first;/second").request("a.dll", None).loaded
    assert (found.how.entry, bool(found.file.damage)) == ("/first", True)


@pytest.mark.parametrize(("own", "other"), [("x86_64", "i386"), ("aarch64", "x86_64")])
def test_another_machine_type_counts_only_if_nothing_fits(root, own, other):
    root.dll("/first/a.dll", "b.dll", machine=MACHINES[other])
    root.dll("/second/a.dll", machine=MACHINES[own])
    # A name that is read from the machine is equal to ours, but not the same object.
    architecture = own.upper().lower()
    found = root.windows(architecture=architecture, PATH="/first;/second").request("a.dll", None).loaded
    assert (found.how.entry, found.file.damage) == ("/second", "")
    process = root.windows(architecture=architecture, PATH="/first")
    assert process.request("a.dll", None).loaded.file.damage == f"it is built for {other}, not {own} (WinError 193)"
    assert list(process.needs) == ["a.dll"]


@pytest.mark.parametrize(("architecture", "folder"), [("i386", "SysWOW64"), ("aarch64", "System32")])
def test_the_system_folder(root, architecture, folder):
    assert next(root.windows(architecture=architecture).search_folders()) == f"/win\\{folder}"


@pytest.mark.parametrize("name", ["api-ms-win-crt-heap-l1-1-0.dll", "EXT-MS-win-gdi-l1-1-0.dll"])
def test_api_sets_are_neither_searched_for_nor_missing(root, name):
    root.dll("/app/main.exe", name, "other.dll", dll=False)
    root.dll(f"/app/{name}")
    process = root.windows("/app/main.exe")
    assert (list(process.loaded), process.missing()) == (["/app/main.exe"], {"other.dll"})


def test_what_windows_own_dlls_import_is_not_followed(root):
    root.dll("/app/main.exe", "kernel32.dll", "own.dll", dll=False)
    root.dll(f"{SYSTEM}/kernel32.dll", "ntdll.dll")
    root.dll("/app/own.dll", "gone.dll")
    process = root.windows("/app/main.exe")
    assert process.missing() == {"gone.dll"}
    root.dll("/app/opened.dll", "lost.dll")
    process.open("/app/opened.dll", "torch")
    assert process.missing() == {"gone.dll", "lost.dll"}


def test_a_delayed_import_is_followed_only_if_it_is_there_and_not_yet_loaded(root):
    root.dll("/package/extension.pyd", delayed=["absent.dll", "early.dll", "late.dll"])
    root.dll("/package/early.dll")
    root.dll("/added/late.dll", "near.dll")
    root.dll("/package/near.dll")
    process = root.windows()
    process.add_folder("/added")
    process.open("/package/early.dll", "a test")
    process.open("/package/extension.pyd", "a test")
    assert list(process.needs) == ["late.dll", "near.dll"]
    assert (process.needs["late.dll"].use, process.missing()) == ("optional", set())
