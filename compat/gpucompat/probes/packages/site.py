"""The folder that a package is imported from, and the facts that any package's files give."""

import re

from gpucompat.formats import fatbin
from gpucompat.matrix.descriptor import Assignment, Descriptor
from gpucompat.model.consumer import Consumer
from gpucompat.model.facts import Absent, Fact, Known, Unknown
from gpucompat.model.record import NamedTuple
from gpucompat.model.version import Version
from gpucompat.probes.context import Context
from gpucompat.probes.native.sonames import cuda_of_digits
from gpucompat.probes.python.distributions import Distribution
from gpucompat.probes.python.environment import Environment

_LARGEST_TEXT = 1 << 17
_BY_LINKS = "the libraries that it links"


class Linked(NamedTuple):
    """The CUDA and the cuDNN major that a file's sonames show."""

    cuda: Fact[Version]
    cudnn: Fact[Version]


class Site(NamedTuple):
    context: Context
    environment: Environment
    descriptor: Descriptor
    path: str

    def find(self, *patterns: str) -> str | None:
        return next((path for pattern in patterns for path in self.context.files.glob(self.path, pattern)), None)

    def value(self, file: str, pattern: str) -> Fact[str]:
        match = re.search(pattern, self.context.files.text(f"{self.path}/{file}", _LARGEST_TEXT), re.M)
        return Known(match[1], file) if match else Unknown(f"{file} does not say")

    def assigned(self, where: Assignment) -> Fact[str]:
        """The string in `name = "value"`, in `name: Optional[str] = "value"`, or in `name = other = "value"`."""
        annotation = r"(?:: [A-Za-z\[\] |]{1,30}?)?"
        return self.value(
            where.file, rf"""^{re.escape(where.variable)}{annotation} ?= ?(?:\w{{1,40}} = )?['"]([^'"]{{1,99}})"""
        )

    def distributions(self) -> list[Distribution]:
        """Those in this folder that install the package."""
        here = [one for one in self.environment.packages.all if one.site == self.path]
        return [one for one in here if self.descriptor.flavour(one.name)]

    def writer(self, rivals: list[Distribution], path: str | None) -> Distribution | None:
        """Of distributions that install the same file, the one whose file is there now."""
        if path and len(rivals) > 1 and (entry := self.context.files.stat(path)):
            for rival in rivals:
                recorded = self.environment.packages.recorded(rival, path[len(self.path) + 1 :])
                if recorded and recorded.size == entry.size:
                    return rival
        return rivals[0] if rivals else None

    def consumer(self, own: Distribution | None, rivals: list[Distribution]) -> Consumer:
        """What its metadata says."""
        name = self.descriptor.name
        path = self.context.files.real(f"{self.path}/{self.descriptor.import_name}")
        if own is None:
            return Consumer(name, "framework", path=path, package=name, release=Unknown("it has no dist-info"))
        requires = self.environment.packages.requires(own)
        return Consumer(
            name=name,
            kind="framework",
            path=path,
            package=own.name,
            release=Known(own.version, "its dist-info"),
            requires={key: value for key, value in requires.items() if key.startswith(("nvidia-", "cuda-"))},
            rivals=tuple(rival.name for rival in rivals if rival.name != own.name),
        )

    def linked(self, path: str | None) -> Linked:
        binary = self.context.binaries.get(path).binary if path else None
        digits = {}
        for needed in binary.needed if binary else ():
            if named := self.context.matrices.library_named(needed):
                digits[named[0].name] = named[1]
        cuda = cuda_of_digits(digits.get("cudart") or digits.get("cublas", ""), path or "")
        cudnn = Version.find(digits.get("cudnn", ""))
        return Linked(
            cuda=Known(cuda, _BY_LINKS) if cuda else Unknown("it does not say which CUDA it is built for"),
            cudnn=Known(cudnn, _BY_LINKS) if cudnn else Unknown("it does not link cuDNN"),
        )

    def with_gpu_code(self, consumer: Consumer) -> Consumer:
        """Adds the targets and the PTX version of the descriptor's GPU library."""
        path = self.find(*self.descriptor.gpu_library)
        if path is None:
            return _with_unreadable_code(consumer, "its library was not found")
        file = self.context.binaries.get(path)
        if file.binary is None or file.damage:
            return _with_unreadable_code(consumer, file.problem)
        try:
            section = file.binary.fatbins()
            code = fatbin.read(section) if section else None
        except ValueError as error:
            return _with_unreadable_code(consumer, str(error))
        if not code or not code.groups:
            return consumer._replace(code=Absent("it has no GPU code"), ptx=Absent("it has no PTX"))
        ptx: Fact[Version] = Known(code.ptx, file.real) if code.ptx else Absent("it has no PTX")
        return consumer._replace(code=Known(code.groups, file.real), ptx=ptx)


def _with_unreadable_code(consumer: Consumer, why: str) -> Consumer:
    return consumer._replace(code=Unknown(f"its GPU code can't be read: {why}"), ptx=Unknown(why))


def as_version(text: Fact[str]) -> Fact[Version]:
    if not isinstance(text, Known):
        return text
    version = Version.find(text.value)
    return Known(version, text.origin) if version else Unknown(f"{text.origin} does not say")
