"""Makes a flow of what YAML says: a name, a reference to Python, or an operator with its parameters."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from app.catalog.modules import load_object
from app.core.errors import nearest
from app.core.run import Step
from app.core.spec import REFERENCE, Schema, Spec
from app.flow.checking import Misfit
from app.flow.flow import Label, Operator, Place, as_step
from app.flow.leaves import Named


class About(Spec):
    """What can stand beside any operator."""

    name: Label | None = None
    description: str = ""
    input: Schema | None = None
    output: Schema | None = None


@dataclass
class Reader:
    operators: Mapping[str, Operator]
    qualify: Callable[[str], str]
    folder: Path | None
    """Where Python files are, if any may be named."""

    def read(self, written: Any, place: Place) -> Step:
        try:
            return self._node(written)
        except ValidationError as error:
            problem = error.errors()[0]
            reason = problem["msg"].removeprefix("Value error, ")
            raise Misfit((*place, *(key for key in problem["loc"] if key != "[key]")), reason) from None
        except ValueError as error:
            raise Misfit(place, str(error)) from None

    def _node(self, written: Any) -> Step:
        if isinstance(written, str):
            if self.folder and re.fullmatch(REFERENCE, written):
                return as_step(load_object(self.folder, written))
            return Named(self.qualify(written.strip()))
        if not isinstance(written, dict):
            hint = " For several, write {chain: [...]} or {parallel: [...]}." * isinstance(written, list)
            raise ValueError(f"a step is a name, or a mapping with an operator.{hint}")
        own = {key: value for key, value in written.items() if key not in About.model_fields}
        operator = self._operator_of(own)
        about = About.model_validate({key: written[key] for key in written.keys() - own.keys()})
        given = {key: value for key, value in own.items() if value is not None}
        return operator.read(given, self._node).described(**dict(about))

    def _operator_of(self, keys: Mapping[str, Any]) -> Operator:
        """A key can be one operator's name and another's parameter."""
        if not (named := [self.operators[key] for key in keys if key in self.operators]):
            raise ValueError(f"no operator among its keys. {nearest(next(iter(keys), ''), self.operators)}")
        operator = min(named, key=lambda operator: len(keys.keys() - operator.keys.keys()))
        for unknown in sorted(keys.keys() - operator.keys.keys()):
            known = [*operator.keys, *About.model_fields]
            raise ValueError(f"`{operator.name}` takes no key '{unknown}'. {nearest(unknown, known)}")
        return operator
