"""Compute capabilities in the words that people know: "Turing (Tesla T4) to Blackwell"."""

from collections.abc import Collection, Sequence
from itertools import groupby

from gpucompat.matrix.rows import GpuModel
from gpucompat.model.version import Version


def _example(capability: Version, models: Sequence[GpuModel]) -> str:
    """The model that is sold in the most variants is likely the best known."""
    alike = [model for model in models if model.capability == capability]
    return max(alike, key=lambda model: (model.kind == "data-centre", len(model.pci))).name


def _span(span: list[Version], generation: dict[Version, str], models: Sequence[GpuModel]) -> str:
    def name(end: Version) -> str:
        """A generation that is only partly covered gets the number at which the span starts or stops."""
        is_whole = all(other in span for other in generation if generation[other] == generation[end])
        return generation[end] if is_whole else f"{generation[end]} {end}"

    first, last = name(span[0]), name(span[-1])
    start = f"{first} ({_example(span[0], models)})"
    return start if first == last else f"{start} to {last}"


def named(capabilities: Collection[Version], models: Sequence[GpuModel]) -> str:
    """A span ends wherever one of `models` is not covered. Capabilities that no model has are left out."""
    generation = {model.capability: model.architecture for model in models}
    spans = [list(span) for is_covered, span in groupby(sorted(generation), capabilities.__contains__) if is_covered]
    return ", ".join(_span(span, generation, models) for span in spans)
