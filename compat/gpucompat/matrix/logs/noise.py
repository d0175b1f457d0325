"""Takes the lines out of a text that look alarming and are known to be harmless."""

from gpucompat.formats.log import parts
from gpucompat.matrix.logs import messages, phrases
from gpucompat.matrix.logs.phrases import Folded, Match
from gpucompat.matrix.matrices import Matrices
from gpucompat.model.record import NamedTuple

# A harmless message may go on to quote the loader or an exception. What stands further off is another message.
_LONGEST_SEQUEL = 300
_LOOK_AHEAD = 4  # lines


class Quiet(NamedTuple):
    # Noise is left out and not blanked, since it may stand in the middle of a message or a traceback.
    lines: list[str]
    harmless: dict[str, str]  # the first line of each phrase
    followed_by_noise: set[int]  # numbers in `lines`


class _Noise(NamedTuple):
    phrase: str
    match: Match


def _find(text: Folded, matrices: Matrices) -> dict[int, _Noise]:
    """The first harmless phrase of each line that has one."""
    found: dict[int, _Noise] = {}
    for row in matrices.noise:
        for phrase in (phrase for phrase in row.says if next(text.search(phrase), None)):
            for number, folded in enumerate(text.lines):
                match = phrases.find(folded, phrase)
                if match is None or any(phrases.has(folded, other) for other in row.unless):
                    continue
                if number not in found or match.start < found[number].match.start:
                    found[number] = _Noise(phrase, match)
    return found


def _failures_among(pieces: list[str], matrices: Matrices) -> set[str]:
    lines = parts.cut("\n".join(pieces))
    known = messages.readings(lines, Folded(pieces), matrices)
    found = set()
    for number, line in enumerate(lines):
        is_raised = line.event is not None and line.event.shape in ("exception", "signal") and line.event.reason
        if (number in known and not known[number].is_anyones) or (is_raised and line.level in ("", "error")):
            found.add(line.text)
    return found


def _around(line: str, match: Match) -> tuple[str, str]:
    spaced = " ".join(line.split())
    return spaced[: match.start].strip(), spaced[match.end + _LONGEST_SEQUEL :].strip()


def take_out(lines: list[str], matrices: Matrices) -> Quiet:
    """A paste that has lost its line ends has its failure in one line with the noise. That part of the line stays."""
    found = _find(Folded(lines), matrices)
    pieces = {number: _around(lines[number], noise.match) for number, noise in found.items()}
    distinct = sorted({piece for around in pieces.values() for piece in around if piece})
    failures = _failures_among(distinct, matrices) if distinct else set()
    quiet = Quiet(lines=[], harmless={}, followed_by_noise=set())
    for number, line in enumerate(lines):
        if number in found:
            quiet.harmless.setdefault(found[number].phrase, line)
            quiet.lines.extend(piece for piece in pieces[number] if piece in failures)
            continue
        ahead = range(number + 1, min(number + 1 + _LOOK_AHEAD, len(lines))) if found else ()
        if next((later for later in ahead if lines[later].strip("` ")), None) in found:
            quiet.followed_by_noise.add(len(quiet.lines))
        quiet.lines.append(line)
    return quiet
