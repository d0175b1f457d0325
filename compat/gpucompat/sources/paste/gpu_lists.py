"""The GPUs that a text names."""

import re

from gpucompat.matrix import gpu_names
from gpucompat.matrix.matrices import Matrices
from gpucompat.model.facts import UNSEEN, Fact, Known
from gpucompat.model.host import Gpu
from gpucompat.model.record import NamedTuple
from gpucompat.model.version import Version

_NAME = r"(?P<name>[A-Za-z][A-Za-z0-9 .()/_-]{1,60}?)"
_CC = r"(?P<cc>[0-9]{1,2}\.[0-9])"
_INDEX = r"(?P<index>[0-9]{1,2})"
# Each is one tool's list. The first that has a match is taken.
_LISTS = (
    ("Device", rf"Device {_INDEX} Name : {_NAME}\n ?Device [0-9]{{1,2}} Compute Capability : (?P<cc>[0-9]{{2,3}})$"),
    ("GPU ", rf"(?:^ ?|: )GPU (?P<index>[0-9][0-9,]{{0,60}}) ?:? {_NAME}(?: \(arch={_CC}\)| \(UUID[^\n]*)?$"),
    ("Product Name", rf"^ ?Product Name : {_NAME}$"),
    ("Device", rf"Device {_INDEX}: {_NAME}, compute capability {_CC}"),
    ("device", rf"device: {_INDEX}, name: {_NAME}, pci bus id[^,\n)]{{1,30}}(?:, compute capability: {_CC})?"),
    ("name", rf"name: {_NAME} computeCapability: {_CC}"),
    ("name", rf"^ ?name: {_NAME}\s{{1,2}}major: (?P<cc>[0-9]{{1,2}} minor: [0-9])"),
    ("Device", rf'Device\[{_INDEX}\]: cores = [0-9]{{1,6}}; computeCapability = {_CC}; type = "{_NAME}"'),
    (
        "compute_capability",
        rf"{_INDEX} : compute_capability = (?P<cc>[0-9]{{2,3}})0, cudnn_half = [01], GPU: {_NAME} ?$",
    ),
    ("Device", rf'Device {_INDEX}: "{_NAME}"'),
    ("| ", rf"^ ?\| {_INDEX} {_NAME} ?(?:\b|(?<=\.))(?:On|Off|TCC|WDDM|MCDM|N/A) ?\|"),
    ("device info", rf"device info: {_NAME}-[0-9]{{1,3}}, "),
    ("NVIDIA Corporation", rf"NVIDIA Corporation [A-Z0-9]{{1,12}} \[{_NAME}\]"),
)
_LABELLED = (
    r"(?i)(?:\bgpus?|cuda device|graphics card|video card)(?: type| model| name)?(?: and memory)? ?[:=|"
    r"]\s{0,3}`?([^\n,;`(]{2,70})"
)
_MENTIONED = (
    r"(?i:\b(?:NVIDIA )?(?:GeForce |Tesla |Quadro |Jetson )?(?:[GR]TX ?(?:PRO |A)?[0-9]{3,4}M?|TITAN [A-Z]{1,3}|"
    r"(?:AGX )?(?:Orin|Xavier)(?: NX| Nano)?)"
    r"(?: ?Ti| Super| Ada| Blackwell){0,2}\b)|(?<![\w/.-])(?:Tesla )?(?:[ABHKPV]100|G?[BH][23]00|[AH]800|A10G?|"
    r"A[346]0|A[456]000|L4|L40S?|T4|K80|P40)(?![\w/.])"
)
_BRANDED = re.compile(r"NVIDIA|GeForce|Tesla|Quadro|GRID|TITAN|RTX|GTX|Orin|Xavier|Jetson|Graphics Device")


class _Entry(NamedTuple):
    number: str
    name: str
    capability: str | None


def _gpu(name: str, capability: str | None, matrices: Matrices, weak: bool = False) -> Gpu:
    gpu = gpu_names.gpu_named(name, "the text", matrices)
    digits = re.sub(r"[^0-9]", "", capability or "")
    if len(digits) > 1:
        return gpu._replace(capability=Known(Version(f"{digits[:-1]}.{digits[-1]}"), "the text", weak))
    known = gpu.capability
    return gpu._replace(capability=Known(known.value, known.origin, True)) if weak and isinstance(known, Known) else gpu


def _from_csv(text: str) -> list[_Entry]:
    """nvidia-smi --query-gpu, with its header or without."""
    found: list[_Entry] = []
    for line in re.findall(r"^[^\n,]{0,80}(?:, [^\n,]{1,80}){1,40}$", text, re.M)[:200]:
        cells = [cell.strip() for cell in line.split(",")]
        name = next((cell for cell in cells if _BRANDED.match(cell) and re.fullmatch(r"[\w .-]{4,50}", cell)), None)
        if name and any(
            re.fullmatch(r"[0-9]{3}\.[0-9.]{2,6}|[0-9]{1,6} MiB|[0-9]{1,2}\.[0-9]", cell) for cell in cells
        ):
            capability = next((cell for cell in cells if re.fullmatch(r"1?[0-9]\.[0-9]", cell)), None)
            found.append(_Entry(str(len(found)), name, capability))
    return found


def driver_in_csv(text: str) -> list[str]:
    lines = (line for line in text.split("\n") if ", " in line and _BRANDED.search(line))
    return [
        version
        for line in lines
        for version in re.findall(r"(?:^|, )([3-9][0-9]{2}\.[0-9]{2,3}(?:\.[0-9]{2})?)(?=,|$)", line)
    ]


def _listed(text: str, matrices: Matrices) -> list[list[_Entry]]:
    lists = []
    for guard, pattern in _LISTS:
        entries = []
        for number, match in zip(range(200), re.finditer(pattern, text, re.M) if guard in text else (), strict=False):
            fields, name = match.groupdict(), match["name"].strip()
            if len(name.split()) <= 9 and (
                _BRANDED.match(name) or (name[0].isupper() and gpu_names.model_named(name.split()[0], matrices))
            ):
                entries += [
                    _Entry(index, name, fields.get("cc")) for index in (fields.get("index") or str(number)).split(",")
                ]
        lists.append(entries)
    return [entries for entries in [*lists, _from_csv(text)] if entries]


def gpus(text: str, matrices: Matrices) -> Fact[tuple[Gpu, ...]]:
    text = re.sub(r"  +", " ", text.replace("**", ""))
    if lists := _listed(text, matrices):
        names = [name for entries in lists for _, name, _ in entries]
        entries = list(dict.fromkeys(lists[0]))
        # Two GPUs with one index are two machines.
        several = len({index for index, _, _ in entries}) < len(entries)
        whole = {
            name: next((other for other in names if other.startswith(name.rstrip(". ")) and "..." not in other), name)
            for name in names
            if "..." in name
        }
        made = {(name, cc): _gpu(whole.get(name, name), cc, matrices, several) for _, name, cc in set(entries)}
        return Known(tuple(made[name, cc] for _, name, cc in entries), "the text", several)
    text = re.sub(r"^#{1,4} ([^\n]{1,80})\n{1,3}(?=[^#\n])", r"\1: ", text, flags=re.M)
    stated = re.search(
        r"compute capability(?: of| is)?[ :=]{1,3}([0-9]{1,2}\.[0-9])|with CUDA capability sm_([0-9]{2,3})", text
    )
    for pattern in (_LABELLED, _MENTIONED):
        mentions = dict.fromkeys(
            match[match.lastindex or 0].strip(" .|")
            for match, _ in zip(re.finditer(pattern, text), range(50), strict=False)
        )
        models = {model.name: name for name in reversed(mentions) if (model := gpu_names.model_named(name, matrices))}
        if models:
            capability = stated[1] or stated[2] if stated and len(models) == 1 else None
            shown = [
                name if _BRANDED.match(name) and len(name.split()) <= 5 else model
                for model, name in reversed(models.items())
            ]
            return Known(tuple(_gpu(name, capability, matrices, True) for name in shown), "the text", True)
    return UNSEEN
