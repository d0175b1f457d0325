"""What the options and the policy file ask for together."""

import contextlib
import os
from functools import cached_property

from gpucompat.cli import output
from gpucompat.cli.options import COMMANDS, REPEATED, Values, every
from gpucompat.cli.subjects import PROBING, Subject, Subjects
from gpucompat.matrix.matrices import Matrices
from gpucompat.matrix.store import Store, data_home
from gpucompat.model.errors import InputError, did_you_mean
from gpucompat.model.policy import NamedTarget, Policy
from gpucompat.model.result import Result
from gpucompat.model.snapshot import Snapshot
from gpucompat.sources import policy_file
from gpucompat.system.watchdog import Watchdog

_LONGEST_TIMEOUT = 86400
# Only `check` judges each value of these.
_SUBJECTS_AND_TARGETS = ("python", "root", "image", "platform", "project", "saved", "driver", "pid")
# The options whose files we open ourselves, outside any probe.
_FILES = ("config", "matrices", "log", "files", "output")
_FILES_OF_SUBJECTS = ("image", "project")
_STANDARD_INPUT = ("-", "/dev/stdin", "/dev/fd/0")
_READING_STANDARD_INPUT = {"image": "--image", "saved": "--from", "log": "--log", "files": "the text to explain"}


def _timeout(given: str | float) -> float:
    with contextlib.suppress(ValueError):
        if 0 < float(given) <= _LONGEST_TIMEOUT:
            return float(given)
    raise InputError(f"--timeout {given} is not a number of seconds between 0 and {_LONGEST_TIMEOUT}")


def _account_for_repeats(values: Values, gate: bool) -> None:
    if gate:
        if len(every(values, "config")) > 1:
            raise InputError("--config is given twice, and only one policy can be applied")
        return
    for key in (*_SUBJECTS_AND_TARGETS, "config"):
        if dropped := [value for value in every(values, key) if value != values[key]]:
            flag = COMMANDS["doctor"].options[key].flags[0]
            output.progress(f"only the last {flag} is used, and not {', '.join(dropped)}")


def _refuse_standard_input_twice(values: Values) -> None:
    if "image" not in values:
        return
    readers = []
    for key, reader in _READING_STANDARD_INPUT.items():
        given = values.get(REPEATED, {}).get(key) or values.get(key, [])
        readers += [reader for path in ([given] if isinstance(given, str) else given) if path in _STANDARD_INPUT]
    if len(readers) > 1 and readers[0] == "--image":
        raise InputError(
            f"standard input can be read only once, and both {readers[0]} and {readers[1]} ask for it; "
            "give a file or <(COMMAND) for one"
        )


def _files_named(values: Values, gate: bool) -> list[str]:
    paths: list[str] = []
    # To `check`, a subject that gives no answer is no reason to leave the others unjudged.
    for key in _FILES if gate else (*_FILES, *_FILES_OF_SUBJECTS):
        paths += values[key] if isinstance(values.get(key), list) else every(values, key)
    return [path for path in paths if path != "-"]


def _current_folder() -> str | None:
    try:
        return os.getcwd()
    except FileNotFoundError:
        # It has been deleted, with any policy that it held.
        return None


class Request:
    def __init__(self, values: Values, gate: bool = False, forgiving: bool = False) -> None:
        _refuse_standard_input_twice(values)
        _account_for_repeats(values, gate)
        self.values = values
        self.watchdog = Watchdog(_timeout(values.get("timeout", Policy().timeout)))
        named, folder = _files_named(values, gate), _current_folder()
        self._silent = self.watchdog.silent([*named, *([folder] if folder else []), data_home()])
        for path in named:
            if path in self._silent:
                raise InputError(f"{path}: {self._silent[path]}")
        self._written = written = self._written_policy(folder, gate, forgiving)
        ignored = [name.strip() for text in values.get("ignore", ()) for name in text.split(",")]
        # doctor is for this machine, so the file's driver and GPUs are only check's.
        self.policy = written._replace(
            driver=values.get("driver", written.driver if gate else None),
            gpus=tuple(values.get("gpu", written.gpus if gate else ())),
            require=(*written.require, *values.get("require", ())),
            ignore=(*written.ignore, *ignored),
            packages=(*written.packages, *values.get("packages", ())),
            fail_on=values.get("fail_on", written.fail_on),
            timeout=_timeout(values.get("timeout", written.timeout)),
            build=values.get("build", written.build),
            gate=gate,
        )
        self.watchdog.timeout = self.policy.timeout
        self.matrices = Matrices(self._store())
        self.subjects = Subjects(values, self.matrices, self.watchdog)

    def _written_policy(self, folder: str | None, gate: bool, forgiving: bool) -> Policy:
        if "config" in self.values:
            return policy_file.load(self.values["config"], strict=gate)
        try:
            if folder in self._silent:
                raise InputError(f"the current folder can't be searched for a policy: {self._silent[folder]}")
            path = policy_file.find(folder, strict=gate) if folder else None
            return policy_file.load(path, strict=gate) if path else Policy()
        except InputError as error:
            if gate or not (forgiving or folder in self._silent):
                raise
            output.progress(f"the policy file is not used: {error}")
            return Policy()

    def _store(self) -> Store:
        for path, why in self.watchdog.silent(self._written.matrices).items():
            raise InputError(f"{path}: {why}")
        store = Store(
            (*self._written.matrices, *self.values.get("matrices", ())), update=data_home() not in self._silent
        )
        if data_home() in self._silent:
            store.pass_over_update(f"{data_home()}: {self._silent[data_home()]}")
        return store

    @cached_property
    def policies(self) -> dict[str, Policy]:
        """One for each target, by its name. Each knows of the others."""
        each = self._each_policy()
        targets = [
            NamedTarget(name=name, driver=one.driver, gpus=one.gpus, require=one.require, ignore=one.ignore)
            for name, one in each
        ]
        return {name: one._replace(beside=tuple(t for t in targets if t.name != name)) for name, one in each}

    def refuse_bad_policies(self) -> None:
        """Before any slow probing."""
        from gpucompat.engine.evaluate import check_policy

        for policy in self.policies.values():
            check_policy(policy, self.matrices)

    def judge(self, subject: Subject) -> list[Result]:
        """A result for each target."""
        from gpucompat.engine.evaluate import evaluate_each, of_lost_subject

        if subject.snapshot is None:
            return [of_lost_subject(subject.name, subject.why_lost)._replace(target=name) for name in self.policies]
        results = evaluate_each(subject.snapshot, self.matrices, self.policies)
        return [result._replace(subject=subject.name) for result in results]

    def _each_policy(self) -> list[tuple[str, Policy]]:
        values, known = self.values, {target.name: target for target in self._written.targets}
        for name in values.get("target", ()):
            if name not in known:
                raise InputError(f"--target {name}: the policy file has no such target{did_you_mean(name, known)}")
        by_default = self.policy.gate and "driver" not in values and "gpu" not in values
        targets = [known[name] for name in dict.fromkeys(values.get("target", known if by_default else ()))]
        named = [(target.name, self._for(target)) for target in targets] or [("", self.policy)]
        drivers = every(values, "driver") if self.policy.gate else []
        if len(drivers) < 2:
            return named
        return [
            (f"{name} with driver {driver}" if name else f"driver {driver}", policy._replace(driver=driver))
            for name, policy in named
            for driver in drivers
        ]

    def _for(self, target: NamedTarget) -> Policy:
        return self.policy._replace(
            driver=self.values.get("driver", target.driver or self._written.driver),
            gpus=tuple(self.values.get("gpu", target.gpus or self._written.gpus)),
            require=(*self.policy.require, *target.require),
            ignore=(*self.policy.ignore, *target.ignore),
        )

    def asks_for_facts(self) -> bool:
        return any(key in self.values for key in (*PROBING, "saved"))

    def snapshot(self, hide_secrets: bool = False) -> Snapshot:
        if self.values.keys() & {"pid", "command"}:
            return self.subjects.of_a_job(self.policy.packages, hide_secrets)
        return self.subjects.last()
