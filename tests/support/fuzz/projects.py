"""A project's files, through prediction. They are held in memory, so that no path in them leads to a real file."""

import contextlib

from gpucompat.formats import encoding
from gpucompat.formats.blob import FormatError
from gpucompat.matrix.prediction import images
from gpucompat.matrix.prediction.published import Published
from gpucompat.matrix.prediction.snapshot import predict
from gpucompat.model.errors import InputError
from gpucompat.model.policy import Policy
from gpucompat.sources.project import reading, source
from tests.support.fuzz import bundle
from tests.support.fuzz.judging import judge_new
from tests.support.manifests import MemoryFiles
from tests.support.snapshots import MATRICES


def _asked(options):
    def values(option):
        return [value for name, value in options if name == option]

    last = dict(options)
    return source.Asked(
        extras=values("extra"),
        groups=values("group"),
        build_args=values("build-arg"),
        python=last.get("python"),
        platform=last.get("platform"),
    )


def judge_project(project, wheels=()):
    project = project._replace(platform=images.platform_in(project.platform, project.image, MATRICES))
    return judge_new(predict(project, Published(MATRICES, wheels)), Policy(driver="535", gpus=("A100",)))


def read(data):
    """The first file is the one that the user names, and the file `options` has the rest of the command line."""
    contents, files = bundle.split(data), MemoryFiles({})
    options = bundle.settings(contents.pop("options", b""))
    try:
        # Telling an encoding is a library's work, and slow.
        files.texts = {name: one.decode() if one.isascii() else encoding.decode(one) for name, one in contents.items()}
    except FormatError:
        return None
    with contextlib.suppress(InputError):
        return judge_project(reading._read_file(next(iter(contents), ""), files, source.choices_of(_asked(options))))
