"""The subjects of `check`, one at a time, so that no more than one image or snapshot is held."""

import gc
import os
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import groupby
from typing import TYPE_CHECKING

from gpucompat.cli.places import Place, places_in
from gpucompat.cli.request import Request
from gpucompat.cli.subjects import Subject
from gpucompat.model.errors import InputError
from gpucompat.system.disk import Disk
from gpucompat.system.files import Files, RootFiles
from gpucompat.system.machine import Machine

if TYPE_CHECKING:
    from gpucompat.formats.image_manifest import Image
    from gpucompat.system.image import Archive

_NOT_INSIDE = "beside subjects of several kinds, --python names an environment of this machine"


def _archive_of(place: Place) -> str | None:
    return place.values.get("image")


def _lost(name: str, place: Place, error: InputError) -> Subject:
    why = str(error)
    for kind in ("image", "root", "project", "python"):
        # The name stands before the reason already.
        if kind in place.values:
            why = why.removeprefix(f"--{kind} ").removeprefix(f"{place.values[kind]}: ")
            break
    return Subject(name, None, why_lost=why, refusal=str(error))


class Fleet:
    """Making it raises InputError for a mistake in the options. A subject that can't be read is only given as lost."""

    def __init__(self, request: Request) -> None:
        self._subjects = request.subjects
        self._watchdog = request.watchdog
        self._line = request.subjects.line
        self._places = places_in(request.values, request.watchdog)
        for place in self._places.probed:
            self._subjects.refuse_mistakes(place.values)
        paths = [
            place.values[key] for place in self._places.probed for key in ("image", "project") if key in place.values
        ]
        self._silent = self._watchdog.silent(path for path in paths if path != "-")
        self._begun = 0

    def __iter__(self) -> Iterator[Subject]:
        mentions: Counter[str] = Counter()
        for subject in self._each():
            # Nodes that were cloned or redacted share one name.
            mentions[subject.name] += 1
            count = mentions[subject.name]
            yield subject._replace(name=f"{subject.name} ({count})") if count > 1 else subject

    def _each(self) -> Iterator[Subject]:
        for archive, places in groupby(self._places.probed, key=_archive_of):
            if archive is None:
                yield from map(self._of_a_folder, places)
            else:
                yield from self._in_archive(archive, list(places))
        if self._places.saved:
            yield from self._saved()

    def _begin(self, place: Place) -> None:
        if self._begun:
            # The probes' objects refer to each other, and hold the last subject's open and temporary files.
            gc.collect()
        self._begun += 1
        if len(self._places.probed) > 1:
            self._line.turn_to(f"{self._begun} of {len(self._places.probed)}: {place.name}")

    def _probed(self, name: str, place: Place, opened: Callable[[], Machine] | None = None) -> Subject:
        try:
            return Subject(name, self._subjects.snapshot(place.values, opened))
        except InputError as error:
            return _lost(name, place, error)

    def _of_a_folder(self, place: Place) -> Subject:
        self._begin(place)
        if why := self._silent.get(place.values.get("project", "")):
            return _lost(place.name, place, InputError(f"{place.values['project']}: {why}"))
        if "root" in place.values and self._places.beside_file_systems:
            root = place.values["root"]

            def look(disk: Disk) -> None:
                self._refuse_if_inside(RootFiles(root, disk), place)

            self._watchdog.run(look)
        subject = self._probed(place.name, place)
        if subject.snapshot is None and place.name in self._places.beside_file_systems:
            return subject._replace(why_lost=f"{subject.why_lost}; {_NOT_INSIDE}")
        return subject

    def _refuse_if_inside(self, files: Files, place: Place) -> None:
        for python in self._places.beside_file_systems:
            if python.startswith("/") and files.stat(python):
                raise InputError(
                    f"--python {python} is ambiguous: {place.name} has that path too. For the one inside, name "
                    f"only images or only root folders. For this machine's, write {os.path.relpath(python)}"
                )

    def _in_archive(self, path: str, places: list[Place]) -> Iterator[Subject]:
        """A pipe can be read only once, so one reading serves every platform and interpreter."""
        from gpucompat.system.image import Archive

        archive: Archive | InputError | None = None
        for place in places:
            self._begin(place)
            try:
                if path in self._silent:
                    raise InputError(f"{path}: {self._silent[path]}")
                archive = archive or Archive(path, self._line.reading)
            except InputError as error:
                archive = error
            if isinstance(archive, InputError):
                yield _lost(place.name, place, archive)
            else:
                yield from self._images(archive, place)

    def _images(self, archive: "Archive", place: Place) -> Iterator[Subject]:
        try:
            images = archive.each(place.values.get("platform"))
        except InputError as error:
            yield _lost(place.name, place, error)
            return
        if len(images) == 1:
            # The name of a pipe does not tell what came through it.
            is_named_by_tag = images[0].name and place.values["image"].startswith(("-", "/dev/fd/"))
            name = f"{images[0].name} in {place.name}" if is_named_by_tag else place.name
            yield self._image(name, archive, images[0], place)
            return
        for number, listed in enumerate(images, 1):
            name = listed.name or f"image {number}"
            if len(self._places.probed) > 1 or self._places.saved:
                name += f" in {place.name}"
            self._line.turn_to(f"image {number} of {len(images)}: {name}")
            yield self._image(name, archive, listed, place)
            gc.collect()

    def _image(self, name: str, archive: "Archive", listed: "Image", place: Place) -> Subject:
        try:
            image = archive.read(listed)
        except InputError as error:
            return _lost(name, place, error)
        self._refuse_if_inside(image.files, place)
        return self._probed(name, place, image.machine)

    def _saved(self) -> Iterator[Subject]:
        from gpucompat.sources import saved

        for number, (name, found) in enumerate(saved.load_many(self._places.saved, self._watchdog), 1):
            self._line.turn_to(f"snapshot {number:,}: {name}")
            if isinstance(found, str):
                yield Subject(name, None, why_lost=found, refusal=f"{name}: {found}")
            else:
                yield Subject(name, found)
