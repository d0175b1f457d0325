"""Walks the shell text of a RUN, without running it, and hands over each command that may run."""

import re
from collections.abc import Callable, Iterator
from enum import Enum
from fnmatch import fnmatchcase
from typing import Literal, Protocol

from gpucompat.formats.project.dockerfile_syntax import Text
from gpucompat.formats.project.dockerfile_words import DEEPEST, Unreadable, expand, fields, is_unknown, word_end
from gpucompat.model.project import Location
from gpucompat.model.record import NamedTuple

ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(\+?)=(.*)", re.DOTALL)
_BLANK = re.compile(r"(?:[^\S\n]+|\\\n|#[^\n]*)*")
_OPERATOR = re.compile(r"&&|\|\||;;&?|\|&|&>>?|\d?(?:<<<|<<-?|>>|[<>]&|>\||[<>](?!\())|[;&|()\n]")
_ASKS = ("command", "which", "type", "hash", "grep", "egrep", "getent", "id", "ls", "stat", "nvcc", "nvidia-smi")


class Answer(Enum):
    """Whether a command runs, or whether it succeeds."""

    NO = 0
    MAYBE = 1
    PRESUMABLY = 2  # an ordinary command, whose failure would be the exception
    YES = 3

    @classmethod
    def of(cls, fact: bool) -> "Answer":
        return cls.YES if fact else cls.NO

    def negated(self) -> "Answer":
        return {Answer.NO: Answer.YES, Answer.YES: Answer.NO}.get(self, Answer.MAYBE)

    def both(self, other: "Answer") -> "Answer":
        return Answer(min(self.value, other.value))

    def either(self, other: "Answer") -> "Answer":
        return Answer(max(self.value, other.value))


class Command(NamedTuple):
    words: list[str]
    places: list[Location]  # of each word
    variables: dict[str, str]  # that are set for it alone
    is_certain: bool = True
    writes: tuple[str, ...] = ()
    stdin: Text | None = None  # a heredoc
    piped_from: str = ""  # the commands before it in its pipeline

    @property
    def location(self) -> Location:
        return self.places[0]

    def after(self, count: int) -> "Command":
        return self._replace(words=self.words[count:], places=self.places[count:] or self.places[-1:])


class Session(Protocol):
    """One shell."""

    variables: dict[str, str]
    blank_arguments: set[str]  # that are declared, and have no value

    def run(self, command: Command) -> None: ...

    def has(self, path: str) -> bool:
        """Whether that file is known to be there."""

    def apart(self, work: Callable[[], Answer]) -> Answer:
        """As in a subshell, whose folder and variables end with it."""


class _Token(NamedTuple):
    kind: Literal["word", "operator", "end"]
    text: str
    offset: int
    body: Text | None = None  # of the heredoc that this word names


def _heredoc_body(text: Text, start: int, name: str) -> tuple[Text, int]:
    end = re.compile(rf"^[ \t]*{re.escape(name)}[ \t]*$", re.MULTILINE).search(text.value, start)
    if end is None:
        raise Unreadable(f"no line ends the heredoc {name[:40]}")
    body = text.value[start : end.start()]
    return Text(body, text.location(start), tuple(line.end() for line in re.finditer("\n", body))), end.end()


def _tokens(text: Text) -> list[_Token]:
    found: list[_Token] = []
    heredocs: list[int] = []
    source, at = text.value, 0
    while (blank := _BLANK.match(source, at)) and (at := blank.end()) < len(source):
        if operator := _OPERATOR.match(source, at):
            found.append(_Token("operator", operator[0], at))
            at = operator.end()
            while heredocs and operator[0] == "\n":
                index = heredocs.pop(0)
                body, at = _heredoc_body(text, at, expand(found[index].text, {}))
                found[index] = found[index]._replace(body=body)
            continue
        end = word_end(source, at, ";&|()<>")
        word = source[at:end]
        # <(command) and NAME=(list) hold what only a shell could tell, as $(command) does.
        if source.startswith(("<(", ">("), at) or (word.endswith("=") and source.startswith("(", end)):
            opening = source.index("(", at)
            closing = source.find(")", opening)
            end = closing + 1 if closing > 0 else len(source)
            word += f"${source[opening:end]}"
        if found and found[-1].kind == "operator" and found[-1].text.lstrip("0123456789") in ("<<", "<<-"):
            heredocs.append(len(found))
        found.append(_Token("word", word, at))
        at = end
    return [*found, _Token("end", "", len(source))]


def _tested(words: list[str], session: Session) -> Answer:
    """What `test` says of these."""
    if words[:1] == ["!"]:
        return _tested(words[1:], session).negated() if len(words) < 5 else Answer.MAYBE
    if any(map(is_unknown, words)):
        return Answer.MAYBE
    match words:
        case []:
            return Answer.NO
        case [value] | ["-n", value]:
            return Answer.of(bool(value))
        case ["-z", value]:
            return Answer.of(not value)
        case ["-f" | "-e" | "-s", path] if session.has(path):
            return Answer.YES
        case [left, "=" | "==" | "!=" as sign, right] if "*" not in right:
            return Answer.of((left == right) != (sign == "!="))
    return Answer.MAYBE


class _Walk:
    """Parses and follows in one pass. Each method is told whether its part runs, and gives whether it succeeds."""

    def __init__(self, text: Text, session: Session) -> None:
        self._text, self._session = text, session
        self._tokens, self._at, self._depth = _tokens(text), 0, 0
        self._goes_on = Answer.YES  # no `exit` has ended the shell
        self._piped_from = ""

    @property
    def _next(self) -> _Token:
        return self._tokens[self._at]

    def _take(self) -> _Token:
        token = self._next
        if token.kind == "end":
            raise Unreadable("it ends too early")
        self._at += 1
        return token

    def _accept(self, *texts: str) -> str:
        return self._take().text if self._next.text in texts else ""

    def _expect(self, text: str) -> None:
        if not self._accept(text):
            raise Unreadable(f"{text} is missing")

    def _skip(self, *texts: str) -> None:
        while self._accept(*texts):
            pass

    def sequence(self, runs: Answer, *ends: str) -> Answer:
        self._depth += 1
        if self._depth > DEEPEST:
            raise Unreadable("it is nested too deeply")
        status = Answer.YES
        self._skip(";", "\n", "&")
        while self._next.kind != "end" and self._next.text not in ends:
            status = self._chain(runs)
            self._skip(";", "\n", "&")
        self._depth -= 1
        return status

    def _chain(self, runs: Answer) -> Answer:
        status = self._pipeline(runs)
        while operator := self._accept("&&", "||"):
            self._skip("\n")
            if operator == "&&":
                status = status.both(self._pipeline(runs.both(status)))
            else:
                status = status.either(self._pipeline(runs.both(status.negated())))
        return status

    def _pipeline(self, runs: Answer) -> Answer:
        is_negated = self._accept("!")
        start = self._next.offset
        status = self._command(runs)
        while self._accept("|", "|&"):
            self._skip("\n")
            self._piped_from = self._text.value[start : min(self._next.offset, start + 1000)]
            status = self._command(runs)
        self._piped_from = ""
        return status.negated() if is_negated else status

    def _command(self, runs: Answer) -> Answer:
        compounds = {"if": self._if, "case": self._case, "(": self._subshell, "{": self._group}
        compounds |= {"for": self._loop, "while": self._loop, "until": self._loop, "function": self._function}
        if self._next.text not in compounds:
            return self._simple(runs)
        status = compounds[self._take().text](runs)
        list(self._redirections())
        return status

    def _group(self, runs: Answer) -> Answer:
        status = self.sequence(runs, "}")
        self._expect("}")
        return status

    def _subshell(self, runs: Answer) -> Answer:
        goes_on = self._goes_on
        status = self._session.apart(lambda: self.sequence(runs, ")"))
        self._goes_on = goes_on
        self._expect(")")
        return status

    def _function(self, runs: Answer) -> Answer:
        self._take()
        self._skip("(", ")", "\n")
        self._expect("{")
        self._group(runs.both(Answer.MAYBE))
        return Answer.YES

    def _if(self, runs: Answer) -> Answer:
        word = "if"
        while word in ("if", "elif"):
            holds = self.sequence(runs, "then")
            self._expect("then")
            # Nobody asks of a command that is expected to succeed.
            holds = Answer.MAYBE if holds is Answer.PRESUMABLY else holds
            self.sequence(runs.both(holds), "elif", "else", "fi")
            runs = runs.both(holds.negated())
            word = self._take().text
        if word == "else":
            self.sequence(runs, "fi")
            self._expect("fi")
        return Answer.PRESUMABLY

    def _case(self, runs: Answer) -> Answer:
        value = expand(self._take().text, self._for_tests())
        self._skip("\n")
        self._expect("in")
        self._skip("\n")
        while not self._accept("esac"):
            patterns = []
            while (token := self._take()).text != ")":
                patterns += [expand(token.text, self._for_tests())] if token.kind == "word" else []
            matches = Answer.of(any(fnmatchcase(value[:200], pattern[:200]) for pattern in patterns))
            if is_unknown(value + "".join(patterns)):
                matches = Answer.MAYBE
            self.sequence(runs.both(matches), ";;", ";;&", "esac")
            runs = runs.both(matches.negated())
            self._skip(";;", ";;&", "\n")
        return Answer.PRESUMABLY

    def _loop(self, runs: Answer) -> Answer:
        if self._tokens[self._at - 1].text == "for":
            self._session.variables.pop(self._next.text, None)
            while self._next.text != "do":
                self._take()
        else:
            self.sequence(runs.both(Answer.MAYBE), "do")
        self._expect("do")
        self.sequence(runs.both(Answer.MAYBE), "done")
        self._expect("done")
        return Answer.PRESUMABLY

    def _for_tests(self) -> dict[str, str]:
        return dict.fromkeys(self._session.blank_arguments, "") | self._session.variables

    def _redirections(self) -> Iterator[tuple[str, _Token]]:
        while self._next.kind == "operator" and re.search("[<>]", self._next.text):
            yield self._take().text, self._take()

    def _simple(self, runs: Answer) -> Answer:
        if self._next.kind == "word" and self._tokens[self._at + 1].text == "(":
            return self._function(runs)
        words: list[_Token] = []
        redirections = list(self._redirections())
        if self._next.text == "[[":
            while not words or words[-1].text != "]]":
                words.append(self._take())
        while self._next.kind == "word":
            words.append(self._take())
            redirections += self._redirections()
        if not words and not redirections:
            raise Unreadable(f"{self._take().text.strip() or 'the end of a line'} is out of place")
        runs = runs.both(self._goes_on)
        if runs is Answer.NO or not words:
            return Answer.PRESUMABLY
        if words[0].text in ("[", "[[", "test"):
            variables = self._for_tests()
            asked = [expand(word.text, variables) for word in words[1:] if word.text not in ("]", "]]")]
            return _tested(asked, self._session)
        return self._run(self._filled_in(words, redirections)._replace(is_certain=runs is not Answer.MAYBE))

    def _filled_in(self, tokens: list[_Token], redirections: list[tuple[str, _Token]]) -> Command:
        known = self._session.variables
        command = Command(words=[], places=[], variables={}, piped_from=self._piped_from)
        for token in tokens:
            assignment = ASSIGNMENT.fullmatch(token.text)
            if assignment and command.words in ([], ["export"], ["local"], ["readonly"]):
                name, appends, value = assignment.groups()
                so_far = known | command.variables
                command.variables[name] = (so_far.get(name, f"${name}") if appends else "") + expand(value, so_far)
                continue
            for field in fields(token.text, known):
                command.words.append(field)
                command.places.append(self._text.location(token.offset))
        if not command.places:
            command.places.append(self._text.location(tokens[0].offset))
        return command._replace(
            writes=tuple(expand(target.text, known) for operator, target in redirections if ">" in operator),
            stdin=next((target.body for _, target in redirections if target.body), None),
        )

    def _run(self, command: Command) -> Answer:
        name = "".join(command.words[:1])
        if name in ("", "export", "local", "readonly"):
            for variable, value in command.variables.items():
                self._session.variables[variable] = value if command.is_certain else f"${variable}"
            return Answer.YES
        # A failing exit ends the build, so what follows it still holds for every image that is built.
        if name == "exit" and command.words[1:] in ([], ["0"]):
            self._goes_on = Answer.NO if command.is_certain else Answer.MAYBE
        if name in ("true", ":", "false"):
            return Answer.of(name != "false")
        self._session.run(command)
        return Answer.MAYBE if name in _ASKS else Answer.PRESUMABLY


def walk(text: Text, session: Session, is_certain: bool = True) -> None:
    """Raises Unreadable, maybe after some commands were handed over."""
    _Walk(text, session).sequence(Answer.YES if is_certain else Answer.MAYBE)
