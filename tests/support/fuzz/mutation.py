"""Changes an input. Random bytes seldom get past a TOML, YAML or JSON library, so the parsed tree is changed too."""

import ast
import copy
import json
import re
from pathlib import Path

import yaml

import gpucompat
from gpucompat.formats import toml
from tests.support.fuzz import bundle

_AWKWARD = (
    *"\0\t\r\n \"'`\\$#%&*()[]{}<>=!~^@:;,./|+-?\x1b\x7f\x85\xa0\xb2\u0130\u0663\u2028\ufeff\U0001f600",
    *("", "..", "../", "://", "http://[", "https://a:b@c:x/", "file:", "git+", "${", "$(", "%00", "%ff", "\\\n", "||"),
    *("0", "-1", "00", "1e999", "1.", ".1", "1!2", "1.*", "3", "3.99", "4", "12", "13.0", "+cu128", "+cpu", "rc1"),
    *("9" * 20, "9" * 4400, "1." * 40, "a" * 300, "(" * 400, "[" * 400, "\\u0000", "\\ud800", "\\udc80"),
    *("torch", "jax", "tensorflow", "vllm", "cupy-cuda12x", "nvidia-cudnn-cu12", "python", "numpy"),
)
_OTHER_TYPES = (None, True, False, 0, -1, 2**31, 2**64, 10**400, 1.5, float("inf"), "", [], {}, [[]], [{}], [""], [0])
_TOKEN = re.compile(rb"[0-9]+|[A-Za-z_]+|\s+|.", re.DOTALL)
_MOST_NODES = 5000


def dictionary(patterns):
    """The strings in these files of our source, and the words in its regular expressions."""
    words = set()
    for path in (path for pattern in patterns for path in Path(gpucompat.__file__).parent.glob(pattern)):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                if len(node.value) <= 40:
                    words.add(node.value)
                if "|" in node.value or "\\" in node.value:
                    words.update(re.findall(r"(?<![\\\w])[A-Za-z_][\w :/-]{2,40}", node.value))
    return sorted(words)


def _encoded(text):
    return text.encode(errors="backslashreplace")


def _toml_value(value):
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{_toml_key(key)} = {_toml_value(one)}" for key, one in value.items()) + " }"
    if isinstance(value, list):
        return "[" + ", ".join(map(_toml_value, value)) + "]"
    if isinstance(value, str | bool):
        return json.dumps(value, ensure_ascii=False)
    # TOML has no null, but has dates, which no reader expects either.
    return "2020-01-01" if value is None else str(value)


def _toml_key(key):
    return key if re.fullmatch(r"[\w-]+", key, re.ASCII) else _toml_value(key)


def _as_toml(table, path=()):
    """With headers, as tools write it. Some of our readers search the text before they parse it."""
    pairs, sections = [], []
    for key, value in table.items():
        below = (*path, _toml_key(key))
        if isinstance(value, dict) and len(path) < 3:
            sections.append(f"[{'.'.join(below)}]\n{_as_toml(value, below)}")
        elif isinstance(value, list) and value and not path and all(isinstance(one, dict) for one in value):
            sections += [f"[[{below[0]}]]\n{_as_toml(one, below)}" for one in value]
        else:
            pairs.append(f"{below[-1]} = {_toml_value(value)}\n")
    return "".join(pairs + sections)


def _parsed(name, data):
    """The tree, and the function that writes it. Raises ValueError or YAMLError if there is none."""
    text = data.decode()
    if text.startswith("{"):
        return json.loads(text), json.dumps
    if name.endswith((".yml", ".yaml", "pixi.lock")):
        return yaml.load(text, yaml.BaseLoader), lambda tree: yaml.safe_dump(tree, sort_keys=False, width=9999)
    return toml.parse_text(text), _as_toml


def _places(tree):
    """Each container, with each of its keys. YAML's aliases can make a tree endless."""
    found, waiting = [], [tree]
    while waiting and len(found) < _MOST_NODES:
        node = waiting.pop()
        if isinstance(node, dict | list):
            keys = list(node) if isinstance(node, dict) else range(len(node))
            found += [(node, key) for key in keys]
            waiting += [node[key] for key in keys]
    return found


class Mutator:
    def __init__(self, rng, words, seeds):
        self._rng, self._words = rng, words or _AWKWARD
        self._lines = [line for seed in seeds for line in seed.splitlines(keepends=True)]

    def mutated(self, data):
        files = bundle.split(data)
        for _ in range(self._rng.choice([1, 1, 1, 2, 4])):
            (name,) = self._rng.choices(list(files), [len(one) + 50 for one in files.values()])
            chance = self._rng.random()
            if name and chance < 0.03:
                files[self._text(name)[:200].replace("\0", "").replace("\n", "")] = files.pop(name)
            elif chance < 0.6 and (changed := self._tree(name, files[name])):
                files[name] = changed
            else:
                change = self._rng.choice([self.with_other_bytes, self._token, self._token, self._line])
                files[name] = change(files[name])
        return bundle.join(files)

    def _word(self):
        return self._rng.choice(self._rng.choice([self._words, _AWKWARD]))

    def with_other_bytes(self, data):
        rng = self._rng
        at = rng.randrange(len(data) + 1)
        if rng.random() < 0.1:
            return data[:at]
        elsewhere = data[rng.randrange(len(data) + 1) :][:20]
        repeated = data[at : at + rng.randint(1, 12)] * rng.choice([3, 50, 1000])
        piece = rng.choice([b"\xff" * 4, bytes(4), rng.randbytes(1), b"9" * 12, b"", elsewhere, repeated])
        return data[:at] + piece + data[at + rng.choice([0, len(piece), len(piece), 9]) :]

    def _token(self, data):
        rng, tokens = self._rng, _TOKEN.findall(data) or [b""]
        at = rng.randrange(len(tokens))
        new = rng.choice([_encoded(self._word()), _encoded(self._word()), rng.choice(tokens), b""])
        if tokens[at].isdigit() and rng.random() < 0.5:
            new = b"%d" % rng.choice([rng.randrange(15), rng.randrange(700)])
        tokens[at : at + rng.choice([0, 1, 1, 1, 3])] = [new]
        return b"".join(tokens)

    def _line(self, data):
        rng, lines = self._rng, data.splitlines(keepends=True)
        at = rng.randrange(len(lines) + 1)
        lines[at : at + rng.choice([0, 0, 1, 3])] = rng.choice([[], [rng.choice(self._lines)]])
        return b"".join(lines)

    def _text(self, text):
        return self._token(_encoded(text)).decode(errors="surrogateescape")

    def _tree(self, name, data):
        """None if it is no such document."""
        try:
            tree, write = _parsed(name, data)
            places = _places(tree)
            if not 0 < len(places) < _MOST_NODES:
                return None
            self._change(places)
            return _encoded(write(tree))
        except (ValueError, RecursionError, yaml.YAMLError):
            return None

    def _change(self, places):
        rng = self._rng
        (parent, key), (other_parent, other_key) = rng.choice(places), rng.choice(places)
        old, other = parent[key], other_parent[other_key]
        new = copy.deepcopy(rng.choice([rng.choice(_OTHER_TYPES), self._word(), other, [old], {self._word(): old}]))
        chance = rng.random()
        if chance < 0.4 and isinstance(old, str):
            parent[key] = self._text(old)
        elif chance < 0.7:
            parent[key] = new
        elif chance < 0.8:
            del parent[key]
        elif isinstance(parent, list):
            parent.insert(key, rng.choice([new, copy.deepcopy(old)]))
        else:
            new_key = rng.choice([self._word(), self._text(str(key)), str(other_key)])
            parent[new_key] = rng.choice([new, copy.deepcopy(old)])
