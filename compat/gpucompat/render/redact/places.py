"""Where logs put the names of hosts and users."""

import re
from functools import cache
from typing import Literal

from gpucompat.model.record import NamedTuple
from gpucompat.render.redact.aliases import Label

# What a name must be like to count in a place.
# any: only a name can stand there.
# no-word: prose can stand there too, so it must not be a word that we know.
# numbered: almost anything can stand there, so it must also look like a machine's name, as rack4n3 does.
Doubt = Literal["any", "no-word", "numbered"]


class Place(NamedTuple):
    printed_by: str
    label: Label
    pattern: str  # with NAME for one name, or NAMES for a list of them
    doubt: Doubt = "any"


ONE_NAME = r"\w(?:[\w.-]{0,120}\w)?(?:-?\[(?:0[0-9]{1,9}|[0-9]{1,9}[,-][0-9,-]{1,200})\])?"
_NAME = rf"(?<![\w.])(?<!\w-)(?P<names>{ONE_NAME})(?!\w|[.-]\w)"
# A list may give each host's slots, and ends where the next setting starts.
_NEXT_NAME = rf"(?::[0-9]{{1,5}})?(?:,|['\"], ?['\"])(?![\w.-]{{1,120}}(?:=|['\"]:)){ONE_NAME}"
_NAMES = rf"(?P<names>{ONE_NAME}(?:{_NEXT_NAME}){{0,64}})(?!\w|[.-]\w)"
_START = r"(?:^|(?<=[\s\[('\"]))"
_QUOTE = r"\\?['\"`]?"
_SET_TO = rf"{_QUOTE}\]? {{0,30}}[=:] {{0,30}}[\[(]?{_QUOTE}"
_NEXT_ARGUMENT = r"(?:=| +|['\"], ?)['\"]?"
_CLOCK = r"[0-9]{2}:[0-9]{2}:[0-9]{2}(?:[.,][0-9]{1,9})?(?:Z|[+-][0-9:]{4,5}| UTC)?"
_HOST_KEY = (
    r"(?:host|node|machine|computer|server|pod|instance|cluster)s?[_ -]?(?:name|list|id)?|addr(?:ess)?|endpoint|fqdn"
    r"|_ip|peer|master|runner name|namespace|domain|workstation"
)
_USER_KEY = r"(?:user|login|account)[_ -]?(?:name|id)?|logname|owner|entity|author|uid|acct|ruser"
_SURE_HOST_KEY = r"(?:host|node|computer)_?(?:name|list)|master_addr|(?<![a-z])host"
_HAPPENED = (
    r"running|executing|launched|scheduled|failed|failure|event|killed|crashed|died|(?:rank|task|pid) [0-9]{1,8}"
)
_JOB_STATE = r"(?:R|PD|CG|RUNNING|PENDING) +(?:[0-9]{1,3}-)?[0-9]{1,2}:[0-9:]{2,5}"
_ROLES = r"node|host|worker|compute|login|rack|srv|server|head|master|cn|nid|ws|vm|pc|desktop|laptop|workstation"

_NUMBERED_ROLE = rf"(?:(?:{_ROLES})-?[a-z]?[0-9]|(?:gpu|dgx)(?:-[a-z]{{0,9}}-?|[0-9])[0-9])"
# Kubernetes draws these five characters from an alphabet without vowels.
_POD_ENDING = r"(?=[a-z]{0,4}[0-9])(?=[0-9]{0,4}[a-z])[b-df-hj-np-tv-xz24-9]{5}"

_PLACES = (
    Place("syslog and journald", "HOST", rf"\b[A-Z][a-z]{{2}} +[0-9]{{1,2}} {_CLOCK} NAME [\w./@()-]+(?:\[[0-9]+\])?:"),
    Place("syslog, with an ISO time or none", "HOST", rf"{_START}NAME (?:kernel|[\w./@-]+\[[0-9]+\]): ", "no-word"),
    Place("syslog, from the kernel", "HOST", rf"(?:^|{_CLOCK} )NAME kernel: (?:\[|NVRM|nvidia)"),
    # A line's leading time is taken off when the log is read, which leaves the host first.
    Place("syslog, without its time", "HOST", r"^(?=[a-z])NAME (?:python[0-9.]{0,5}|[a-z-]{2,30}d|sudo): ", "no-word"),
    Place("other logs, without their time", "HOST", r"^NAME ", "numbered"),
    Place("RFC 5424", "HOST", r"<[0-9]{1,3}>1 \S{1,40} NAME "),
    Place("other logs, after the time", "HOST", rf"{_CLOCK}\]? \[?NAME[\] ]", "numbered"),
    Place("Open MPI and UCX", "HOST", r"\[NAME: ?[0-9]{3,8} *(?::[0-9: ]{1,20})?\]"),
    Place("Open MPI, with a small process id", "HOST", r"\[NAME(?::[0-9]{1,2}\]|\]\[\[|:(?:mpi_)?rank)", "no-word"),
    Place("NCCL", "HOST", r"NAME:[0-9]{1,8}:[0-9]{1,8} (?:\[[0-9]|NCCL)"),
    Place("NCCL's peers", "HOST", r"NAME<[0-9]{1,5}>", "no-word"),
    Place("nccl-tests", "HOST", r"\bPid +[0-9]+ on +NAME device"),
    Place("Slurm's tasks", "HOST", r"NAMES: tasks? [0-9]"),
    Place("Slurm's steps", "HOST", r"(?:\b(?:JOB|STEP) [0-9._]{1,30} ON |\bslurmstepd-)NAMES"),
    Place("Slurm's ranges", "HOST", r"(?<![\w.-])(?P<names>[a-z][\w-]{0,60}\[[0-9]+(?:[,-][0-9]+)*-[0-9,-]+\])"),
    Place(
        "pdsh, clush and Compose",
        "HOST",
        rf"{_START}NAME(?::(?:\s|$)| +\| )(?! *v?[0-9]+\.[0-9]+(?![0-9.]*:))",
        "numbered",
    ),
    Place("a label in brackets", "HOST", r"[\[(]NAME(?:[\])]|:[0-9])", "numbered"),
    Place("Ansible", "HOST", r"\b(?:fatal|ok|changed|failed|unreachable): \[NAME\]"),
    Place("a host and a port", "HOST", rf"(?:{_START}|(?<=[=,]))NAME:(?:[0-9]{{4,5}}\b(?!:[0-9])|/\w)", "no-word"),
    Place("a socket's address", "HOST", r"\(['\"]?NAME['\"]?, [0-9]{4,5}\)", "no-word"),
    Place("uname", "HOST", r"\b(?:Linux|Darwin) (?!version|kernel)NAME [0-9]+\.[0-9]+\.[0-9]+"),
    Place("a setting", "HOST", rf"(?i:{_HOST_KEY}){_SET_TO}NAMES", "no-word"),
    Place("a setting that is surely one", "HOST", rf"(?i:{_SURE_HOST_KEY})(?:=['\"]?|['\"]: ?['\"])NAMES"),
    Place(
        "an option",
        "HOST",
        rf"(?:--[\w-]{{0,20}}(?:{_HOST_KEY})| -[Hhw]| -hosts?){_NEXT_ARGUMENT}NAMES(?!: )",
        "no-word",
    ),
    Place("a sentence that quotes it", "HOST", rf"\b(?i:{_HOST_KEY})[ /]\\?['\"`\[(<]NAME", "no-word"),
    Place(
        "a sentence that says so", "HOST", r"\b(?i:(?:on|to|from|resolve) (?:host|node|machine)|ssh) NAME", "no-word"
    ),
    Place("a sentence", "HOST", rf"\b(?i:{_HOST_KEY}|on|from|to|at|by|via|with|reach) {_QUOTE}NAMES", "numbered"),
    Place("kubectl", "HOST", r"\b(?:pods?|nodes?|job|deployment|assigned [\w-]+)/NAME", "no-word"),
    Place("Kubernetes' pods", "HOST", r"(?<![\w.-])(?P<names>[a-z][a-z0-9-]{0,60}-[0-9a-f]{8,10}-[a-z0-9]{5})\b"),
    Place("EC2", "HOST", r"\b(?P<names>(?:ip|ec2)(?:-[0-9]{1,3}){4}|i-0[0-9a-f]{8,16})\b"),
    Place("other clouds", "HOST", r"(?<![\w.-])(?P<names>(?:gke|aks|eks)-[a-z0-9]+(?:-[a-z0-9]+){1,12})"),
    Place("Windows' own names", "HOST", r"\b(?P<names>(?:DESKTOP|LAPTOP|WIN|EC2AMAZ)-[A-Z0-9]{6,11})\b"),
    Place("c10d", "HOST", r"\[NAME\]:[0-9]{2,5}\b"),
    Place("pdsh and DeepSpeed", "HOST", r"^(?=[a-z][a-z0-9-]{2,60}: +(?:[A-Z\[]|torch\.))NAME", "no-word"),
    Place("pdsh, in a joined line", "HOST", r" (?=[a-z][a-z0-9-]{2,60}: (?:Traceback|\w{1,40}Error:))NAME", "no-word"),
    Place("DeepSpeed's world", "HOST", r"['\"]NAME['\"]: \[0(?:, 1|\])", "no-word"),
    Place("a label before a rank", "HOST", r"\[NAME[\]:/ ]{1,2}\[?(?i:rank)", "no-word"),
    Place("a label after a rank", "HOST", r"\b(?i:rank) ?[0-9]{1,6} [\[(]NAME[\])]", "no-word"),
    Place("a host file, Spark and Ansible", "HOST", r"NAME(?: slots=|,? executor [0-9]| \| [A-Z]{6,11}\b)"),
    Place("MPICH", "HOST", r"\bRUNNING AT NAME"),
    Place("PBS", "HOST", r"\b(?i:job[ _]?id)[:= ]{1,3}[0-9]{1,12}\.(?P<names>[a-z][\w.-]{0,120}\w)"),
    Place("ssh's known hosts", "HOST", r"\bPermanently added '\[?NAMES"),
    Place("a resolver", "HOST", r"\b(?:lookup|resolve|ping|nslookup) NAME(?: on|:)", "no-word"),
    Place("a connection", "HOST", r"\b(?i:connect(?:ion|ing|ed)? (?:to|from|closed by|reset by)) NAME", "no-word"),
    Place("where it happened", "HOST", rf"\b(?i:{_HAPPENED}) on {_QUOTE}NAMES", "no-word"),
    Place(
        "a sentence about a node", "HOST", r"\b(?i:nodes?|host(?:name)?) NAMES(?:$|:| (?:is|are|has|fail))", "no-word"
    ),
    Place("a change of name", "HOST", r"\b(?i:host ?name (?:is |was )?(?:set|changed) to) [<'\"]?NAME"),
    Place("GitLab's runner", "HOST", r"\bRunning on \S{1,120} via NAME"),
    Place("the name of a runner, a container or a machine", "HOST", rf"--name{_NEXT_ARGUMENT}NAME", "no-word"),
    Place("scp and rsync", "HOST", rf"{_START}NAME:~", "no-word"),
    Place("TensorBoard's files", "HOST", r"\btfevents\.[0-9]{1,12}\.(?P<names>[\w-]{1,63})"),
    Place("glog's files", "HOST", r"\.(?P<names>[\w-]{1,63})\.[\w-]{1,32}\.log\.[A-Z]{4,7}\b"),
    Place("glog's files", "USER", r"\.(?P<names>[\w-]{1,32})\.log\.[A-Z]{4,7}\b"),
    Place("a pod's random ending", "HOST", rf"(?<![\w./-])(?P<names>[a-z][a-z0-9-]{{1,60}}-{_POD_ENDING})(?![\w.-])"),
    Place("kubectl's target", "HOST", r"\bkubectl (?:logs|exec|attach|describe \w+)(?: -\w+)? NAME", "no-word"),
    Place("kubectl's namespace", "HOST", r"(?:\bkubectl [^\n]{0,100}?-n|\bSuccessfully assigned) NAME", "no-word"),
    Place(
        "a role and a number", "HOST", rf"(?<![\w.-])(?=[a-z0-9-]{{0,40}}?(?<![a-z]){_NUMBERED_ROLE})NAME", "numbered"
    ),
    Place("a setting", "USER", rf"(?<![A-Za-z])(?i:{_USER_KEY}){_SET_TO}NAME", "no-word"),
    Place("a setting that is surely one", "USER", r"(?i:user_?(?:name)?|logname)=['\"]?NAME"),
    Place(
        "an option",
        "USER",
        rf"(?:--[\w-]{{0,20}}(?:user(?:name)?|account|entity|owner)){_NEXT_ARGUMENT}NAME",
        "no-word",
    ),
    Place("a short option", "USER", rf"(?<![\w-])(?:-u|ssh -l){_NEXT_ARGUMENT}NAME", "no-word"),
    Place("a web server's access log", "USER", r" - NAME \[[0-9]{2}/[A-Z][a-z]{2}/[0-9]{4}:"),
    Place("mysql", "USER", r"\bmysql\w{0,9} -u(?P<names>\w{1,32})"),
    Place("LSF", "USER", r"\b(?i:user) <NAME>"),
    Place(".netrc", "HOST", r"\bmachine NAME login "),
    Place(".netrc", "USER", r"\blogin NAME password "),
    Place(
        "a sentence about a job", "USER", r"\b(?i:denied for|run(?:ning)?(?: on \S{1,80})? as|chown) NAME", "no-word"
    ),
    Place("sudo's refusal and cron", "USER", r"NAME(?: is not in the sudoers|\) CMD )"),
    Place("ps", "USER", r"NAME +[0-9]{1,8} +[0-9]{1,4}\.[0-9] +[0-9]{1,3}\.[0-9] +[0-9]", "no-word"),
    Place("squeue", "USER", rf"NAME +{_JOB_STATE}", "no-word"),
    Place("squeue", "HOST", rf" {_JOB_STATE} +[0-9]{{1,5}} +NAMES", "no-word"),
    Place("Slurm's user number", "USER", r"\bUserId=[\w.-]{1,64}\(NAME\)"),
    Place("Weights & Biases' team", "USER", r"\blogged in as: [\w.-]{1,64} \(NAME\)"),
    Place("a mail header", "USER", r"\b(?P<names>[A-Z]\w{1,30}(?: [A-Z][\w-]{1,30}){1,2})\"? <[\w.+-]{1,64}@"),
    Place("a forge, over ssh", "USER", r"\bgit@[\w.-]{1,120}:NAME/", "no-word"),
    Place("a home folder in a URL", "USER", r"(?i:%(?:2F|5C)(?:home|users)%(?:2F|5C))(?P<names>[\w.-]{1,64})"),
    Place(
        "a sentence",
        "USER",
        rf"\b(?i:user(?:name)?|logged in as(?: user)?:?|(?:owned|submitted) by) {_QUOTE}NAME",
        "no-word",
    ),
    Place(
        "sshd and sudo",
        "USER",
        r"(?:\b(?:publickey|password|keyboard-interactive/pam) for|\bsudo(?:\[[0-9]+\])?:) +NAME(?: from| :|:)",
        "no-word",
    ),
    Place("id", "USER", r"\b(?:[ug]id=|groups=)[0-9]+\(NAME\)", "no-word"),
    Place("PAM and Slurm", "USER", r"NAME\(uid=[0-9]", "no-word"),
    Place("ls, of the owner", "USER", r"[rwxsStT-]{9}[.+]? +[0-9]+ NAME ", "no-word"),
    Place("ls, of the group", "USER", r"[rwxsStT-]{9}[.+]? +[0-9]+ [\w.-]+ +NAME +[0-9]", "no-word"),
    Place("a home folder", "USER", rf"{_START}~NAME/"),
    Place(
        "a Windows domain",
        "HOST",
        rf"{_START}(?P<names>[A-Z][A-Z0-9-]{{1,14}})\\{{1,2}}[a-z][\w.]+(?![\w.\\])",
        "no-word",
    ),
    Place("a Windows account", "USER", rf"{_START}[A-Z][A-Z0-9-]{{1,14}}\\{{1,2}}NAME(?!\\)", "no-word"),
)


@cache
def compiled() -> list[tuple[Place, re.Pattern[str]]]:
    def pattern(place: Place) -> str:
        names = _NAMES if not place.pattern.startswith("NAMES") else rf"(?<![\w.,-]){_NAMES}"
        return place.pattern.replace("NAMES", names).replace("NAME", _NAME)

    return [(place, re.compile(pattern(place), re.M)) for place in _PLACES]
