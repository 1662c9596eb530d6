"""The `sandbox` section of `narthex.yaml`."""

from typing import Literal

from pydantic import PositiveFloat, PositiveInt

from app.core.spec import Spec, Texts

Kind = Literal["bubblewrap", "docker", "podman", "nsjail", "firejail"]


class SandboxSpec(Spec):
    kind: Kind = "bubblewrap"
    image: str = "python:3.13-slim"
    network: bool = False
    mounts: Texts = []
    path: Texts = []
    seconds: PositiveFloat = 120
    memory_mb: PositiveInt = 2048
    processes: PositiveInt = 256
    output_bytes: PositiveInt = 1_000_000

    @property
    def memory_bytes(self) -> int:
        return self.memory_mb * 2**20
