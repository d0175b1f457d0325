"""What can be said of a failure that no table knows: whether it has anything to do with the GPU or the installation."""

import re

from gpucompat.formats.log.events import Event
from gpucompat.formats.log.parts import Line
from gpucompat.matrix import rows
from gpucompat.matrix.matrices import Matrices
from gpucompat.model.record import NamedTuple

_OF_THE_STACK = re.compile(
    r"(?i)cuda|gpu|nvidia|\bnv(?:cc|ml|rtc|enc|dec|jit|vm|rm|link|shmem|infer)|nccl|\bcu(?:dnn|blas|fft|rand|solver|sparse|tlass|bin|init|pti|file)"
    r"|\bptx|\bsm_?[0-9]{2}|vram|\btrt\b|\bxla\b|\boom\b|\.so\b|\.dll\b|\bdll\b|\bcapabilit|out of memory|accelerator"
    r"|\bxid\b|optix|vulkan|opencl"
)
# These may mean the machine, but as often mean the program's own notions.
_MAYBE_OF_THE_STACK = re.compile(
    r"(?i)\b(?:device|driver|kernel|memory|backend|platform|provider|symbol|librar(?:y|ies)|extension|version|incompatible"
    r"|compil\w+|install\w*|hardware|alloc\w*|b?float(?:8|16)\w*|[bf][fp](?:8|16)|half|runtime|toolkit|gcc|g\+\+|abi|nan)s?\b"
)
_FRAME_OF_THE_STACK = re.compile(
    r"(?i)cuda|nvml|nccl|nvcc|cpp_extension|cextension|ctypes|[/\\](?:driver|op_builder|_inductor)"
)
_ONLY_THAT_IT_FAILED = re.compile(
    r"(?i)fail|error|exception|unable to|(?:could ?n[o']t|cannot|can't) (?:load|init|start|create|import|build"
    r"|be (?:loaded|imported))"
    r"|\bdied|\bdead\b|crash|terminat|exit|abort|unexpectedly|timed? ?out|above|went wrong|broken|closed|reset by"
    r"|refused|\bEOF"
)
_ORDINARY_REASON = re.compile(
    r"(?i)no such file|file not found|does not exist|(?:could|can) ?not find \w|permission denied|no space left"
    r"|already (?:exists|in use)"
    r"|\b(?:unknown|unrecogni[sz]ed|unsupported|invalid|wrong|missing|bad|required) (?!error|exception)\w"
    r"|\bpars(?:e|ing)\b|syntax"
    r"|out of (?:range|bounds)|\bshapes?\b|\bdimensions?\b|\bexpected\b|corrupt|\b40[0-4]\b|unauthori[sz]ed"
    r"|certificate|not a valid|deserializ|archive|decod(?:e|ing)|checksum|too (?:large|long|short)"
)
# What a program runs into after it has passed over a part that did not load.
_OFTEN_A_CONSEQUENCE = re.compile(
    r"NoneType|has no attribute|is not defined|list index out of range|division by zero|referenced before"
)
_IMPORT_ERRORS = ("ImportError", "ModuleNotFoundError")
_KILLED = re.compile(r"(?i)kill|signal 9$|^(?:137|-9)$")
_BUS_ERROR = re.compile(r"(?i)bus|^(?:135|-7)$")
_CRASHED = re.compile(r"^(?:13[269]|-(?:4|8|11)|-?[0-9]{10})$")
_ABORTED = re.compile(r"(?i)abort|abrt|core dumped|terminate called|signal (?:6|15)$")
_CONTINUED_BY = 4  # lines


class Unknown(NamedTuple):
    symptom: str
    # It gives a whole reason of its own, so an error that was logged before it does not explain it.
    stands_alone: bool = False


def _names_a_gpu_package(text: str, matrices: Matrices) -> bool:
    # A framework's name is in most of its users' own mistakes, as in "torch.Size".
    words = set(re.findall(r"[a-z0-9]+(?:[_-][a-z0-9]+)?", text.lower().replace("_", "-")))
    return any(one.name in words and one.role != "framework" for one in matrices.descriptors.values())


def _whole_reason(event: Event, lines: list[Line], number: int) -> str:
    """With the next lines, if the first only announces them."""
    if event.reason and not event.reason.endswith(":"):
        return event.reason
    following = [line for line in lines[number + 1 : number + 1 + _CONTINUED_BY] if line.part not in ("prose", "blank")]
    is_bare = not event.reason and not lines[number].text.rstrip().endswith(":")
    return "" if is_bare else " ".join([event.reason, *(line.text for line in following)])


def _of_an_ending(event: Event) -> Unknown:
    if _KILLED.search(event.name):
        return Unknown(rows.KILLED)
    if _BUS_ERROR.search(event.name):
        return Unknown(rows.BUS_ERROR)
    if event.shape == "signal":
        return Unknown(rows.FOLLOWED if _ABORTED.search(event.name) else rows.CRASHED)
    return Unknown(rows.CRASHED if _CRASHED.match(event.name) else rows.FOLLOWED)


def _of_an_exception(event: Event, reason: str) -> Unknown:
    if event.name.endswith(_IMPORT_ERRORS):
        return Unknown(rows.IMPORT_FAILED)
    if not reason:
        return Unknown(rows.FOLLOWED)
    if _ONLY_THAT_IT_FAILED.search(reason):
        return Unknown(rows.ORDINARY if _ORDINARY_REASON.search(reason) else rows.FOLLOWED)
    return Unknown(rows.ORDINARY, stands_alone=not _OFTEN_A_CONSEQUENCE.search(reason))


def classify(event: Event, lines: list[Line], number: int, matrices: Matrices) -> Unknown:
    if event.shape in ("signal", "exit", "traceback"):
        return _of_an_ending(event)
    if event.shape == "compiler":
        return Unknown(rows.COMPILE_FAILED)
    line, reason = lines[number], _whole_reason(event, lines, number)
    # An exception's own name and place tell more than the logger that passed it on.
    said = f"{event.name} {reason}" if event.shape == "exception" else f"{line.text} {reason}"
    if _OF_THE_STACK.search(said) or _FRAME_OF_THE_STACK.search(line.frame.rpartition("-packages")[2]):
        return Unknown(rows.GPU_FAILED)
    # A quoted word is the name of an argument or a key.
    own_words = re.sub(r"'\w{1,60}'|(?i:kernel[ _]size)", "", reason)
    if _MAYBE_OF_THE_STACK.search(own_words) or _names_a_gpu_package(reason, matrices):
        return Unknown(rows.IMPORT_FAILED if event.name.endswith(_IMPORT_ERRORS) else rows.CRASHED)
    if event.shape == "exception":
        return _of_an_exception(event, reason)
    if event.shape == "assertion" or _ORDINARY_REASON.search(reason):
        return Unknown(rows.ORDINARY)
    return Unknown(rows.FOLLOWED)
