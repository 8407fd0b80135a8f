"""Keeps a kubelet from changing the machine that it runs on. Never start a real kubelet without this.

The real kubelet sets `kernel.panic`, `vm.overcommit_memory` and four more sysctls for the whole
machine, and network and mount namespaces alone do not stop that. So the measurement runs in new
network, mount, PID, IPC and host-name namespaces, with loopback only, where /proc, /sys and all other
mounts are read-only and those six files are stand-ins. If any step is refused, nothing is started.

The folders in PRIVATE are empty there, so the repository, its Python and the programs must lie elsewhere.
"""

import ctypes
import os
import signal
import socket
import sys
import traceback
from pathlib import Path

from scripts.real_kubelet.processes import run

NODE = "real-node"
NODE_ADDRESS = "192.0.2.10"  # This address is reserved for documentation.
PRIVATE = "/run", "/var/lib", "/var/log", "/usr/libexec"
WORK = Path("/run/work")
ENVIRONMENT = {
    "PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    "HOME": "/run",
    "TMPDIR": "/run",
}

# The kubelet would set these for the whole machine. It is shown files that already hold them.
SYSCTLS = {
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "kernel/keys/root_maxkeys": 1000000,
    "kernel/keys/root_maxbytes": 25000000,
}

libc = ctypes.CDLL(None, use_errno=True)
CLONE_NEWNS = 1 << 17
CLONE_NEWUTS = 1 << 26
CLONE_NEWIPC = 1 << 27
CLONE_NEWPID = 1 << 29
CLONE_NEWNET = 1 << 30
MS_BIND, MS_REC, MS_PRIVATE = 1 << 12, 1 << 14, 1 << 18
SYS_MOUNT_SETATTR, AT_FDCWD, AT_RECURSIVE, MOUNT_ATTR_RDONLY, PR_SET_PDEATHSIG = 442, -100, 0x8000, 1, 1


def checked(result, what):
    if result:
        sys.exit(f"cannot {what} ({os.strerror(ctypes.get_errno())}), so no kubelet was started")


def mount(source, target, kind="", flags=0):
    words = map(os.fsencode, (source, target, kind))
    checked(libc.mount(*words, ctypes.c_ulong(flags), None), f"mount {target}")


def set_read_only(path, on=True):
    """This changes our own view of the mounts at and below `path`, never the file systems."""
    change = (ctypes.c_uint64 * 4)(*((MOUNT_ATTR_RDONLY, 0) if on else (0, MOUNT_ATTR_RDONLY)))
    done = libc.syscall(
        SYS_MOUNT_SETATTR, AT_FDCWD, os.fsencode(path), AT_RECURSIVE, change, ctypes.c_size_t(32)
    )
    checked(done, f"change the mount {path}")


def confine(folder):
    """Leave this process with loopback, private scratch space, and `folder` as WORK."""
    checked(libc.unshare(CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS), "make namespaces")
    mount("none", "/", flags=MS_REC | MS_PRIVATE)
    mount("proc", "/proc", "proc")
    set_read_only("/")
    os.chdir(folder)  # It stays in reach this way, even if a tmpfs is about to hide it.
    for path in filter(os.path.isdir, PRIVATE):
        mount("tmpfs", path, "tmpfs")
    WORK.mkdir()
    mount(".", WORK, flags=MS_BIND)
    set_read_only(WORK, on=False)
    os.chdir(WORK)
    for name, value in SYSCTLS.items():
        stand_in = Path("/run", name.replace("/", "."))
        stand_in.write_text(f"{value}\n")
        mount(stand_in, f"/proc/sys/{name}", flags=MS_BIND)
    os.environ.clear()
    os.environ.update(ENVIRONMENT)
    socket.sethostname(NODE)
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("the new network namespace has more than loopback, so no kubelet was started")
    run("ip", "link", "set", "lo", "up")
    run("ip", "address", "add", f"{NODE_ADDRESS}/32", "dev", "lo")  # A node's address may not be 127.x.


def confined(folder, action):
    """Run `action` as process 1 of a new PID namespace, so all that it starts ends with it."""

    def in_child(work):
        if pid := os.fork():
            return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        try:
            libc.prctl(PR_SET_PDEATHSIG, int(signal.SIGKILL))
            os._exit(work() or 0)
        except SystemExit as stop:
            print(stop, file=sys.stderr, flush=True)
        except Exception:
            traceback.print_exc()
        finally:
            os._exit(1)

    def outer():
        checked(libc.unshare(CLONE_NEWPID), "make namespaces")
        return in_child(lambda: confine(folder) or action())

    if in_child(outer):
        sys.exit(1)
