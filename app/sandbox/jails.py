"""Each sandbox's command line for one and the same plan."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from app.sandbox.spec import Kind, SandboxSpec

SYSTEM = [Path(name) for name in ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64")]
ETC = ("alternatives", "ld.so.cache", "localtime", "passwd", "group", "nsswitch.conf", "hosts", "resolv.conf")
CERTIFICATES = ("ssl/certs", "ssl/openssl.cnf", "pki/tls/certs", "pki/ca-trust")
SCRATCH_BYTES = 256 * 2**20

Access = Literal["write", "read", "none"]


class Mount(NamedTuple):
    """A path of the host, which has the same name inside."""

    path: Path
    access: Access


@dataclass
class Plan:
    spec: SandboxSpec
    mounts: Sequence[Mount]
    """Outermost first."""
    cwd: Path
    scratch: Path
    """A folder of the host, for this command alone, that holds an empty `file` and `folder`."""

    @property
    def binds(self) -> Iterator[tuple[str, str, bool]]:
        """Each source and target, and whether it can be written. What is hidden has an empty thing over it."""
        for path, access in self.mounts:
            source = self.scratch / ("folder" if path.is_dir() else "file") if access == "none" else path
            yield str(source), str(path), access == "write"


def system_mounts() -> list[Mount]:
    """Programs and libraries, and of /etc only what they need."""
    paths = [*SYSTEM, *(Path("/etc", name) for name in (*ETC, *CERTIFICATES))]
    return [Mount(path, "read") for path in paths if path.exists()]


def arranged(wanted: Sequence[Mount], system: Sequence[Mount]) -> list[Mount]:
    """Outermost first, and of several for one path the strictest. Only what would be seen needs hiding."""
    present = [mount for mount in wanted if mount.path.exists() and not mount.path.is_symlink()]
    access: dict[Path, Access] = {}
    for kind in ("write", "read", "none"):
        access |= {path: kind for path, given in (*system, *present) if given == kind}
    mounts = []
    for path, kind in sorted(access.items()):
        outer = [access[parent] for parent in path.parents if parent in access]
        if "none" not in outer and (outer or kind != "none"):
            mounts.append(Mount(path, kind))
    return mounts


def _bubblewrap(plan: Plan) -> Iterator[str]:
    yield from ("--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL")
    yield from ["--share-net"] * plan.spec.network
    yield from ("--proc", "/proc", "--dev", "/dev")
    for folder in ("/tmp", "/dev/shm"):
        yield from ("--size", str(SCRATCH_BYTES), "--tmpfs", folder)
    for source, target, writable in plan.binds:
        yield from ("--bind" if writable else "--ro-bind", source, target)
    yield from ("--remount-ro", "/", "--remount-ro", "/dev", "--chdir", str(plan.cwd), "--")


def _nsjail(plan: Plan) -> Iterator[str]:
    yield from ("--mode", "o", "--quiet", "--time_limit", "0", "--disable_rlimits")
    yield from ["--disable_clone_newnet"] * plan.spec.network
    for folder in ("/tmp", "/dev/shm"):
        yield from ("--mount", f"none:{folder}:tmpfs:size={SCRATCH_BYTES}")
    for device in ("null", "zero", "random", "urandom"):
        yield from ("--bindmount", f"/dev/{device}")
    for source, target, writable in plan.binds:
        yield from ("--bindmount" if writable else "--bindmount_ro", f"{source}:{target}")
    yield from ("--cwd", str(plan.cwd), "--")


def _firejail(plan: Plan) -> Iterator[str]:
    """It starts from the whole host, so all that is not wanted has to be named."""
    yield from ("--quiet", "--noprofile", "--caps.drop=all", "--nonewprivs", "--seccomp", "--nogroups")
    yield from ("--ipc-namespace", "--private-dev", "--private-tmp", "--deterministic-shutdown")
    yield from ("--dbus-user=none", "--dbus-system=none", f"--private-etc={','.join((*ETC, *CERTIFICATES))}")
    yield from ["--net=none"] * (not plan.spec.network)
    shown = [path for path, access in plan.mounts if access != "none" and path.parts[1] != "etc"]
    for top in sorted([*Path("/").iterdir(), *Path("/run").iterdir()]):
        if top in SYSTEM or str(top) == "/etc":
            continue
        if inside := [path for path in shown if path.is_relative_to(top)]:
            outermost = [path for path in inside if not any(path.parent.is_relative_to(other) for other in inside)]
            yield from (f"--whitelist={path}" for path in outermost if path != top)
        elif str(top) not in ("/proc", "/dev", "/tmp", "/run", "/run/firejail"):
            yield f"--blacklist={top}"
    yield from ("--read-only=/", "--read-write=/tmp")
    # It makes a path a mount only to change its access.
    options = {"write": ["--read-only", "--read-write"], "read": ["--read-only"], "none": ["--blacklist"]}
    for path, access in plan.mounts:
        yield from (f"{option}={path}" for option in options[access] if path.parts[1] != "etc")
    yield "--"


def _container(plan: Plan) -> Iterator[str]:
    spec = plan.spec
    yield from ("run", "--rm", "--interactive", "--pull=never", f"--name={plan.scratch.name}", "--read-only")
    yield from ("--cap-drop=ALL", "--security-opt=no-new-privileges", f"--user={os.getuid()}:{os.getgid()}")
    yield from (f"--memory={spec.memory_bytes}", f"--memory-swap={spec.memory_bytes}", f"--pids-limit={spec.processes}")
    yield from ["--network=none"] * (not spec.network)
    yield from ["--userns=keep-id"] * (spec.kind == "podman" and os.getuid() != 0)
    yield f"--tmpfs=/tmp:exec,mode=1777,size={SCRATCH_BYTES}"
    yield from (f"--volume={source}:{target}:{'rw' if writable else 'ro'}" for source, target, writable in plan.binds)
    yield from (f"--workdir={plan.cwd}", "--entrypoint=", spec.image)


class Jail(NamedTuple):
    program: str
    arguments: Callable[[Plan], Iterator[str]]
    container: bool = False
    """It has its own system and keeps its own limits, and outlives the program that starts it."""


JAILS: dict[Kind, Jail] = {
    "bubblewrap": Jail("bwrap", _bubblewrap),
    "nsjail": Jail("nsjail", _nsjail),
    "firejail": Jail("firejail", _firejail),
    "docker": Jail("docker", _container, container=True),
    "podman": Jail("podman", _container, container=True),
}
