"""A real Slurm cluster on this machine, whose nodes also answer ssh. Each node's GPUs are the stand-in driver.

It lives in namespaces of its own. So it has only a loopback network, on which every port is free, and the kernel ends
all its processes when the first one ends, which that does as soon as our pipe to it closes.
"""

import contextlib
import os
import shlex
import shutil
import stat
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from tests.real import store
from tests.support import native, trees

PACKAGES = "slurm-wlm, munge, clustershell, openssh-server and iproute2"
PROGRAMS = ("slurmctld", "slurmd", "srun", "munged", "clush", "sshd", "ip")
GPUS = 8
_PATH = "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_SLURM = """
ClusterName=test
SlurmctldHost=login
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir=/run/slurmd-%n
SlurmdPidFile=/run/slurmd-%n.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SchedulerParameters=batch_sched_delay=0
GresTypes=gpu
PartitionName=all Nodes=ALL Default=YES
"""
_SSHD = """
HostKey {folder}/key
AuthorizedKeysFile {folder}/key.pub
PasswordAuthentication no
StrictModes no
PidFile none
"""
_SSH = """
IdentityFile {folder}/key
UserKnownHostsFile {folder}/known_hosts
BatchMode yes
"""


class Node(NamedTuple):
    name: str
    # The STAND_IN_* settings of its driver, or None for a node that has lost its driver.
    driver: dict[str, object] | None = {}
    is_up: bool = True


class Cluster:
    def __init__(self, folder, first_process):
        self.folder, self.home = folder, folder / "home"
        self._environ = {"PATH": _PATH, "HOME": str(self.home), "LANG": "C.UTF-8"}
        spaces = {"net": "net", "uts": "uts", "mount": "mnt", "pid": "pid_for_children"}
        self._enter = ["nsenter", *(f"--{flag}=/proc/{first_process}/ns/{name}" for flag, name in spaces.items())]

    def run(self, script, **variables):
        """Runs a shell script on the login node, in the home folder that all nodes share."""
        return subprocess.run(
            [*self._enter, "sh", "-ec", f"cd; {script}"],
            env=self._environ | variables,
            input="",
            capture_output=True,
            text=True,
            timeout=180,
        )

    def output(self, script, **variables):
        done = self.run(script, **variables)
        assert done.returncode == 0, f"{script}\n{done.stdout}{done.stderr}\n{self._logs()}"
        return done.stdout

    def wait_for(self, condition):
        deadline = time.monotonic() + 90
        while self.run(condition).returncode != 0:
            assert time.monotonic() < deadline, f"{condition}\n{self._logs()}"
            time.sleep(0.3)

    def start(self, name, script):
        self.output(f"sh -ec {shlex.quote(script)} >{self.folder}/{name}.log 2>&1 &")

    def _logs(self):
        return "\n".join(f"{log.name}:\n{log.read_text()[-600:]}" for log in sorted(self.folder.glob("*.log")))


def _install_driver(folder, settings):
    """Compiles the settings in, since a prologue inherits no variable."""
    folder.mkdir(parents=True)
    if settings is None:
        return
    settings = {"GPUS": ",".join(["NVIDIA A100-SXM4-80GB:8.0"] * GPUS), **settings}
    calls = "".join(f'setenv("STAND_IN_{name}", "{value}", 0);' for name, value in settings.items())
    source = f"#include <stdlib.h>\n__attribute__((constructor)) static void configure(void) {{ {calls} }}\n"
    native.stand_in(folder, "-include", trees.write(folder / "settings.h", source))


def _address(nodes, node):
    return f"127.0.1.{nodes.index(node) + 1}"


def _configure(folder, nodes, settings):
    lines = [f"NodeName={node.name} Port={7001 + index} Gres=gpu:{GPUS}" for index, node in enumerate(nodes)]
    trees.write(folder / "slurm/slurm.conf", "\n".join([*lines, *settings, _SLURM.format(folder=folder)]))
    trees.write(folder / "slurm/gres.conf", f"Name=gpu File={folder}/gpu[0-{GPUS - 1}]\n")
    for index in range(GPUS):
        # Slurm wants a device for each GPU, and never opens it. These are /dev/null.
        os.mknod(folder / f"gpu{index}", stat.S_IFCHR | 0o600, os.makedev(1, 3))
        trees.write(folder / f"pci/0000:{index + 1:02x}:00.0/uevent", "PCI_CLASS=30200\nPCI_ID=10DE:20B2\n")
    trees.write(folder / "munge.key", os.urandom(128)).chmod(0o600)

    hosts = ["127.0.0.1 localhost login", *(f"{_address(nodes, node)} {node.name}" for node in nodes)]
    trees.write(folder / "hosts", "\n".join(hosts) + "\n")
    store.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / "key")
    trees.write(folder / "known_hosts", "* " + (folder / "key.pub").read_text())
    trees.write(folder / "ssh/sshd_config", _SSHD.format(folder=folder))
    trees.write(folder / "ssh/ssh_config", _SSH.format(folder=folder))

    trees.link(folder / "bin/gpucompat", Path(sys.executable).with_name("gpucompat"))
    for name in ("home", "state", "driver"):
        (folder / name).mkdir()


def _start_login_node(cluster):
    folder = cluster.folder
    # Slurm looks names up with AI_ADDRCONFIG, which finds none while 127.0.0.1 is the only address.
    cluster.output(f"""
        hostname login
        ip link set lo up
        ip address add 127.0.0.2/8 dev lo
        mount -t tmpfs none /run
        mount -t tmpfs none /var/cache/ldconfig
        mkdir /run/sshd
        mount --bind {folder}/hosts /etc/hosts
        mount --bind {folder}/slurm /etc/slurm
        mount --bind {folder}/ssh /etc/ssh
        mount --bind {folder}/bin /usr/local/bin
        mount -t tmpfs none /sys/bus/pci/devices
    """)
    files = f"--socket={folder}/munge.socket --key-file={folder}/munge.key --pid-file=/run/munged.pid"
    cluster.start("munged", f"exec munged --foreground --force {files} --seed-file=/run/munged.seed")
    cluster.wait_for(f"munge --no-input --socket={folder}/munge.socket")
    cluster.start("slurmctld", "exec slurmctld -D")
    cluster.wait_for("scontrol ping | grep UP")


def _start_node(cluster, node, address):
    driver = cluster.folder / node.name
    _install_driver(driver, node.driver)
    # The driver has one path on all nodes, and the loader finds it through its cache, as it does a real one.
    script = f"""
        hostname {node.name}
        mount -t tmpfs none /var/log
        mount --bind {cluster.folder}/pci /sys/bus/pci/devices
        mount --bind {driver} {cluster.folder}/driver
        ldconfig -X -C {driver}/ld.so.cache {cluster.folder}/driver
        mount --bind {driver}/ld.so.cache /etc/ld.so.cache
        {shutil.which("sshd", path=_PATH)} -e -o ListenAddress={address}
        exec slurmd -D -N {node.name}
    """
    cluster.start(node.name, f"exec unshare --uts --mount sh -ec {shlex.quote(script)}")


@contextlib.contextmanager
def running(folder, nodes, *settings):
    """Yields the cluster once its nodes have registered. `settings` are more lines for slurm.conf."""
    assert all(shutil.which(name, path=_PATH) for name in PROGRAMS), f"install {PACKAGES}"
    _configure(folder, nodes, settings)
    # The first process must also reap the orphans, which a shell does while it waits.
    first = ["unshare", "--net", "--uts", "--pid", "--kill-child", "--mount-proc", "sh", "-c", "echo ready; cat; exit"]
    with subprocess.Popen(first, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"ready\n", "the kernel gives us no namespaces"
        cluster = Cluster(folder, process.pid)
        _start_login_node(cluster)
        up = [node for node in nodes if node.is_up]
        for node in up:
            _start_node(cluster, node, _address(nodes, node))
        for node in up:
            cluster.wait_for(f"scontrol show node {node.name} | grep 'SlurmdStartTime=[0-9]'")
        yield cluster
