"""Which layers and settings an image archive holds.

https://github.com/opencontainers/image-spec/blob/main/image-layout.md
https://github.com/moby/docker-image-spec/blob/main/spec.md
"""

from collections.abc import Callable
from typing import Any

from gpucompat.formats.blob import FormatError
from gpucompat.formats.encoding import parse_json
from gpucompat.model.record import NamedTuple

MOST_LAYERS = 1024
MOST_MANIFESTS = 256
ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}

Reader = Callable[[str], bytes | None]


class Layer(NamedTuple):
    name: str
    unpacked_digest: str = ""
    size: int | None = None  # as it is stored


class Image(NamedTuple):
    layers: tuple[Layer, ...]
    environ: dict[str, str]
    platform: str
    folder: str
    command: tuple[str, ...] = ()
    others: int = 0  # how many more images for this platform the archive holds
    name: str = ""  # its tag, if it was saved by one


def _get(table: Any, key: str, kind: type) -> Any:
    value = table.get(key) if isinstance(table, dict) else None
    if value is not None and not isinstance(value, kind):
        raise FormatError(f"its manifest has a damaged {key!r}")
    return value or kind()


def _document(read: Reader, name: str) -> Any:
    data = read(name)
    if data is None:
        raise FormatError(f"it lacks {name}, which its manifest lists")
    try:
        return parse_json(data)
    except FormatError as error:
        raise FormatError(f"{name}: {error}") from None


def _blob_name(descriptor: Any) -> str:
    return "blobs/" + str(_get(descriptor, "digest", str)).replace(":", "/")


def _image(read: Reader, config_name: str, layers: list[Layer]) -> Image:
    if len(layers) > MOST_LAYERS:
        raise FormatError(f"it has more than {MOST_LAYERS} layers")
    document = _document(read, config_name)
    config = _get(document, "config", dict)
    pairs = (str(pair).partition("=") for pair in _get(config, "Env", list))
    platform = f"{_get(document, 'os', str) or 'linux'}/{_get(document, 'architecture', str) or 'amd64'}"
    environ = {name: value for name, _, value in pairs}
    digests = _get(_get(document, "rootfs", dict), "diff_ids", list)
    if digests and len(digests) != len(layers):
        raise FormatError(f"its manifest lists {len(layers)} layers, and its configuration {len(digests)}")
    if digests:
        layers = [layer._replace(unpacked_digest=str(digest)) for layer, digest in zip(layers, digests, strict=True)]
    return Image(
        layers=tuple(layers),
        environ=environ,
        platform=platform,
        folder=_get(config, "WorkingDir", str) or "/",
        command=tuple(map(str, _get(config, "Entrypoint", list) + _get(config, "Cmd", list))),
    )


def _of_docker(read: Reader, entry: Any) -> Image:
    image = _image(read, _get(entry, "Config", str), [Layer(str(name)) for name in _get(entry, "Layers", list)])
    return image._replace(name=str(next(iter(_get(entry, "RepoTags", list)), "")))


def _tag_of(descriptor: Any) -> str:
    annotations = _get(descriptor, "annotations", dict)
    tag = annotations.get("io.containerd.image.name") or annotations.get("org.opencontainers.image.ref.name") or ""
    # Docker writes the whole name of what its users know as app:1.
    return str(tag).removeprefix("docker.io/").removeprefix("library/")


def _oci_images(read: Reader) -> list[Image]:
    images, waiting = [], [(_document(read, "index.json"), "")]
    budget = MOST_MANIFESTS
    while waiting:
        document, tag = waiting.pop(0)
        if _get(document, "config", dict):
            listed = _get(document, "layers", list)
            layers = [Layer(_blob_name(layer), size=_get(layer, "size", int) or None) for layer in listed]
            images.append(_image(read, _blob_name(document["config"]), layers)._replace(name=tag))
        for descriptor in _get(document, "manifests", list):
            if (budget := budget - 1) < 0:
                raise FormatError(f"it has more than {MOST_MANIFESTS} manifests")
            # `docker save` keeps a whole multi-platform index, with the blobs of only some platforms.
            if read(_blob_name(descriptor)) is not None:
                waiting.append((_document(read, _blob_name(descriptor)), tag or _tag_of(descriptor)))
    return images


def _linux_images(read: Reader) -> list[Image]:
    if read("index.json") is not None:
        images = _oci_images(read)
    elif read("manifest.json") is not None:
        listed = _get({"images": _document(read, "manifest.json")}, "images", list)
        if len(listed) > MOST_MANIFESTS:
            raise FormatError(f"it has more than {MOST_MANIFESTS} manifests")
        images = [_of_docker(read, entry) for entry in listed]
    else:
        raise FormatError("it has neither index.json nor manifest.json, so it is no `docker save` or OCI archive")
    # Attestations are stored as images for unknown/unknown.
    images = [image for image in images if image.platform.startswith("linux/")]
    if not images:
        raise FormatError("it holds no Linux image")
    return images


def _of_one_platform(images: list[Image], platform: str | None, machine: str) -> list[Image]:
    """Those for `platform`; by default for this machine's architecture, else x86-64, else the first one's."""
    wanted = [ARCHITECTURES.get(machine, machine), "amd64"]
    if platform:
        name = platform.removeprefix("linux/").partition("/")[0]
        wanted = [ARCHITECTURES.get(name, name)]
    chosen = [image for name in wanted for image in images if image.platform == f"linux/{name}"]
    if platform and not chosen:
        raise FormatError(f"it has no image for {platform}, only {', '.join(sorted({i.platform for i in images}))}")
    return [image for image in images if image.platform == (chosen or images)[0].platform]


def _distinct(images: list[Image]) -> list[Image]:
    """One image may be listed under several tags."""
    found: list[Image] = []
    for image in images:
        if not any(image._replace(name=other.name) == other for other in found):
            found.append(image)
    return found


def choose(read: Reader, platform: str | None, machine: str) -> Image:
    """The first image for the platform."""
    first, *others = _distinct(_of_one_platform(_linux_images(read), platform, machine))
    return first._replace(others=len(others))


def each(read: Reader, platform: str | None, machine: str) -> list[Image]:
    """Every image for `platform`. Without one, each tag gives its own platform, so that no tag is left out."""
    images = _linux_images(read)
    if platform:
        return _distinct(_of_one_platform(images, platform, machine))
    by_tag: dict[str, list[Image]] = {}
    for image in images:
        by_tag.setdefault(image.name, []).append(image)
    return _distinct([image for tagged in by_tag.values() for image in _of_one_platform(tagged, None, machine)])
