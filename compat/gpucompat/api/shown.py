"""A result that shows itself. The model knows no renderer, so the two are joined here."""

from typing import Any

from gpucompat.model import result as model
from gpucompat.system.own_imports import StandardLibraryFirst


class Result(model.Result):
    """A diagnosis. `verdict`, `summary`, `findings`, `undecided`, `to_dict` and `str` are its stable interface."""

    __slots__ = ()

    def __str__(self) -> str:
        """As `doctor` prints it."""
        with StandardLibraryFirst():
            from gpucompat.render import text

            return text.diagnosis(self)

    def __repr__(self) -> str:
        """A tuple's would hold the whole snapshot, and fill the screen."""
        causes = [finding.cause for finding in self.findings]
        return f"<gpucompat.Result verdict={self.verdict!r} causes={causes}; print() it for the diagnosis>"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """IPython's text/plain."""
        printer.text(str(self).rstrip("\n"))

    def _repr_html_(self) -> str:
        with StandardLibraryFirst():
            from gpucompat.render import html

            return html.diagnosis(self)


def shown(result: model.Result) -> Result:
    return Result._make(result)
