"""Keeps secrets out of logs and error messages."""

import re
from collections.abc import Iterable, Iterator, Mapping

MASK = "***"
SECRET_NAME = re.compile(
    r"KEY|TOKEN|SECRET|PASSW|CREDENTIAL|AUTH(?!ORS?(?![A-Z]))|(?<![A-Z])PAT(?![A-Z])", re.IGNORECASE
)
URL_PASSWORD = re.compile(r"(?<=://)(?:[^/\s@:]*:(?!\d+/)[^\s\"']*|[^/\s@]+)(?=@)")
SHORTEST = 8  # masking a value like "1" or "none" would garble every message


class Redactor:
    def __init__(self) -> None:
        self._secrets: list[str] = []

    def learn(self, values: Iterable[str]) -> None:
        found = {value.strip() for value in values if len(value.strip()) >= SHORTEST}
        self._secrets = sorted(found.union(self._secrets), key=len, reverse=True)

    def __call__(self, text: str) -> str:
        return URL_PASSWORD.sub(MASK, self.mask(text))

    def mask(self, text: str) -> str:
        """Only the secrets that it has learnt."""
        for secret in self._secrets:
            text = text.replace(secret, MASK)
        return text

    def spans(self, text: str) -> Iterator[tuple[int, int]]:
        """Where those are."""
        return (found.span() for s in self._secrets if s in text for found in re.finditer(re.escape(s), text))


def secrets_in(variables: Mapping[str, str]) -> list[str]:
    """The values whose names say that they are secret, and the token of each `Bearer <token>`."""
    values = [value for name, value in variables.items() if SECRET_NAME.search(name)]
    return values + [value.rpartition(" ")[2] for value in values]
