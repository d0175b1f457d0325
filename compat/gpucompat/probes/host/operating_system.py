"""The OS and the surroundings of the driver."""

import contextlib
import os
import re
import stat
import sys

from gpucompat.formats.elf import Elf
from gpucompat.model.facts import Absent, Fact, Known, Unknown
from gpucompat.model.host import DeviceNode, Host, PciDevice
from gpucompat.model.paths import file_name
from gpucompat.model.version import Version
from gpucompat.probes.context import Context
from gpucompat.system.machine import Machine

# Snapshots get pasted in public, so variables go by allow-list.
VARIABLES = re.compile(
    r"LD_LIBRARY_PATH|LD_PRELOAD|PATH|CUDA_(?:HOME|PATH|PATH_V[0-9_]+|VERSION|VISIBLE_DEVICES|DEVICE_ORDER|MODULE_LOADING"
    r"|FORCE_PTX_JIT|DISABLE_PTX_JIT)|NVIDIA_(?:VISIBLE_DEVICES|DRIVER_CAPABILITIES|DISABLE_REQUIRE|REQUIRE_[A-Z_0-9]+)"
    r"|NVCC_(?:CCBIN|PREPEND_FLAGS|APPEND_FLAGS)|CUDAHOSTCXX|CC|CXX|TORCH_CUDA_ARCH_LIST|CONDA_PREFIX|VIRTUAL_ENV"
    r"|PYTORCH_SKIP_CUDNN_COMPATIBILITY_CHECK|JAX_SKIP_CUDA_CONSTRAINTS_CHECK"
)
_TRACED = ("LD_LIBRARY_PATH", "LD_PRELOAD", "CUDA_VISIBLE_DEVICES", "CUDA_HOME", "NVCC_CCBIN", "NVCC_PREPEND_FLAGS")
_PROFILES = (".profile", ".bash_profile", ".bashrc", ".zshenv", ".zshrc", ".cshrc", ".config/fish/config.fish")
_FAMILIES = ("ubuntu", "debian", "rhel", "fedora", "suse", "arch")
_SECURE_BOOT = "/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c"


def _read(machine: Machine, path: str, pattern: str = r"[^\0\n]+") -> Fact[str]:
    match = re.search(pattern, machine.files.text(path, 8192), re.M)
    return Known(match[match.lastindex or 0].strip(), path) if match else Unknown(f"{path} does not say")


def observe(context: Context) -> Host:
    machine, environ = context.machine, context.machine.environ
    variables = {name: value for name, value in sorted(environ.items()) if VARIABLES.fullmatch(name)}
    host = Host(
        os=Known(machine.os, machine.source),
        machine=Known(context.architecture, machine.source),
        variables=Known(variables, "the environment"),
        shell="powershell" if machine.windows else file_name(environ.get("SHELL", "sh")),
        superuser=not machine.live or (sys.platform != "win32" and os.geteuid() == 0),
        variant=Absent("an ordinary machine"),
        conda=conda_program(machine),
    )
    if machine.live:
        home = environ.get("USERPROFILE" if machine.windows else "HOME", "")
        name = environ.get("COMPUTERNAME", "") if sys.platform == "win32" else os.uname().nodename
        host = host._replace(name=name, user=_user(environ), home=home)
    if sys.platform == "win32" and machine.windows:
        return host._replace(
            distribution=Known(f"Windows build {sys.getwindowsversion().build}", "the OS"),
            cpu=Known(environ.get("PROCESSOR_IDENTIFIER", context.architecture), "the environment"),
            container=Absent("Windows"),
        )
    return _linux(host, context) if machine.os == "linux" else host._replace(distribution=Known("macOS", "the OS"))


def conda_program(machine: Machine) -> str:
    if "CONDA_EXE" in machine.environ:
        return "conda"
    return next((name for name in ("conda", "mamba", "micromamba") if machine.which(name)), "")


def _user(environ: dict[str, str]) -> str:
    name = environ.get("SUDO_USER") or environ.get("USER") or environ.get("LOGNAME") or environ.get("USERNAME", "")
    if sys.platform != "win32" and not name:
        import pwd

        with contextlib.suppress(KeyError):
            name = pwd.getpwuid(os.getuid()).pw_name
    return name


def _linux(host: Host, context: Context) -> Host:
    machine, files = context.machine, context.files
    kernel = _read(machine, "/proc/sys/kernel/osrelease")
    if not isinstance(kernel, Known):
        kernel = _read(machine, "/proc/version", r"Linux version (\S+)")
    kin = " ".join(re.findall(r"^ID(?:_LIKE)?=(.*)", files.text("/etc/os-release", 8192), re.M))
    family = next((name for name in _FAMILIES if name in kin), None)
    release = re.match(
        r"# R([0-9]{1,3}) \(release\), REVISION: ([0-9.]{1,9}[0-9])", files.text("/etc/nv_tegra_release")
    )
    l4t = Version.find(f"{release[1]}.{release[2]}") if release else None
    tree = "/proc/device-tree" if files.is_dir("/proc/device-tree") else "/sys/firmware/devicetree/base"
    soc = re.search(r"nvidia,(tegra[0-9]{3})", files.text(f"{tree}/compatible", 8192))
    modules, boot = files.read("/proc/modules"), files.read(_SECURE_BOOT)
    host = host._replace(
        kernel=kernel,
        distribution=_read(machine, "/etc/os-release", r'^PRETTY_NAME="?([^"\n]+)'),
        family=Known(family, "/etc/os-release") if family else Unknown("/etc/os-release names none that we know"),
        cpu=_read(machine, "/proc/cpuinfo", r"^model name\s*: (.+)"),
        glibc=_glibc(context),
        container=_container(machine),
        l4t=Known(l4t, "/etc/nv_tegra_release") if l4t else Absent("/etc/nv_tegra_release"),
        nodes=_nodes(machine),
        pci=_pci(machine),
        nouveau=Unknown("no /proc/modules") if modules is None else Known(b"\nnouveau " in b"\n" + modules, "modules"),
        secure_boot=Known(boot[-1] == 1, "EFI variables") if boot else Absent("EFI variables"),
        set_in=_where_set(machine),
    )
    # Grace is a Tegra too (241), and an ordinary server.
    if l4t or (soc and any(model.soc == soc[1] for model in context.matrices.gpus)):
        model = _read(machine, f"{tree}/model").otherwise("Jetson")
        board = Known(f"{model} ({soc[1]})" if soc else model, "the device tree")
        return host._replace(variant=Known("jetson", "L4T"), board=board)
    name = kernel.otherwise("")
    if name.endswith("-Microsoft"):
        return host._replace(variant=Known("wsl1", "the kernel's name"))
    if "microsoft" in name or files.stat("/dev/dxg") or files.is_dir("/usr/lib/wsl/lib"):
        return host._replace(variant=Known("wsl2", "the kernel's name, /dev/dxg or /usr/lib/wsl"))
    return host


def _glibc(context: Context) -> Fact[Version]:
    for _, file in context.process().matches("libc.so.6", None):
        with contextlib.suppress(ValueError):
            names = file.binary.versions if isinstance(file.binary, Elf) else frozenset()
            return Known(max(Version(name[6:]) for name in names if name[6:7].isdigit()), file.real)
    return Absent("no libc.so.6")


def _container(machine: Machine) -> Fact[str]:
    if not machine.live:
        return Known("image", machine.source) if machine.source == "image" else Absent("a root folder")
    marks = {"/.dockerenv": "docker", "/run/.containerenv": "podman", "/.singularity.d": "apptainer"}
    for path, name in marks.items():
        if machine.files.stat(path):
            return Known(name, path)
    for variable, name in {"KUBERNETES_SERVICE_HOST": "kubernetes", "container": "container"}.items():
        if variable in machine.environ:
            return Known(name, variable)
    return Absent(", ".join(marks))


def _nodes(machine: Machine) -> Fact[tuple[DeviceNode, ...]]:
    if not machine.live or sys.platform == "win32":
        return Unknown("device nodes belong to the machine that runs it")
    import grp

    nodes = []
    for name in machine.files.names("/dev"):
        if re.fullmatch(r"nvidia(?:[0-9]+|ctl|-uvm)|dxg|nvmap|nvhost-ctrl-gpu", name):
            with contextlib.suppress(OSError):
                status, group = os.stat(f"/dev/{name}"), ""
                with contextlib.suppress(KeyError):
                    group = grp.getgrgid(status.st_gid).gr_name
                usable = os.access(f"/dev/{name}", os.R_OK | os.W_OK)
                nodes.append(DeviceNode(f"/dev/{name}", usable, stat.filemode(status.st_mode), group))
    return Known(tuple(nodes), "/dev")


def _pci(machine: Machine) -> Fact[tuple[PciDevice, ...]]:
    files, top, found = machine.files, "/sys/bus/pci/devices", []
    if not files.is_dir(top):
        return Unknown(f"there is no {top}")
    for address in files.names(top):
        # One file has the class, the ids and the driver.
        fields = dict(line.partition("=")[::2] for line in files.text(f"{top}/{address}/uevent", 4096).split())
        if "PCI_ID" not in fields:
            vendor, device, kind = (
                files.text(f"{top}/{address}/{n}", 16)[2:].strip() for n in ("vendor", "device", "class")
            )
            fields = {"PCI_ID": f"{vendor}:{device}", "PCI_CLASS": kind}
        vendor, _, device = fields["PCI_ID"].lower().partition(":")
        kinds = {("10de", "03"): "nvidia", ("10de", "06"): "nvswitch", ("1002", "03"): "amd", ("1002", "12"): "amd"}
        code = fields.get("PCI_CLASS", "").zfill(6)
        kind = kinds.get((vendor, code[:2]), "")
        if kind and (kind != "nvswitch" or code.startswith("0680")):
            found.append(PciDevice(kind, device, address, fields.get("DRIVER", "")))
    return Known(tuple(found), top)


def module_kernels(machine: Machine) -> Fact[tuple[str, ...]]:
    """Slower than the rest, and of use only when no module is loaded."""
    kernels = machine.files.names("/lib/modules")
    if not kernels:
        return Unknown("there is no /lib/modules")
    module = re.compile(r"/nvidia(?:-current|-current-open)?\.ko")
    having = (name for name in kernels if module.search(machine.files.text(f"/lib/modules/{name}/modules.dep")))
    return Known(tuple(having), "modules.dep")


def _where_set(machine: Machine) -> dict[str, tuple[str, ...]]:
    names = [name for name in _TRACED if name in machine.environ]
    if not names:
        return {}
    files, environ = machine.files, machine.environ
    paths = ["/etc/environment", "/etc/profile", "/etc/bash.bashrc", *files.glob("/etc/profile.d", "*.sh")]
    paths += [f"{environ['HOME']}/{name}" for name in _PROFILES if environ.get("HOME")]
    paths += [f"{environ['VIRTUAL_ENV']}/bin/activate"] if environ.get("VIRTUAL_ENV") else []
    paths += files.glob(environ["CONDA_PREFIX"], "etc/conda/activate.d/*.sh") if environ.get("CONDA_PREFIX") else []
    setting = re.compile(rf"(?:^|[ ;])({'|'.join(names)})=|(?:setenv|set -[a-z]{{1,3}}) ({'|'.join(names)})\b")
    found: dict[str, tuple[str, ...]] = {}
    for path in paths:
        for number, line in enumerate(files.text(path, 1 << 18).split("\n"), 1):
            if (match := setting.search(line)) and not line.lstrip().startswith("#"):
                name = match[1] or match[2]
                found[name] = (*found.get(name, ()), f"{path}:{number}")[:5]
    return found
