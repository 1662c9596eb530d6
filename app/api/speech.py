"""/api/speech"""

from fastapi import APIRouter, Response
from pydantic import BaseModel, model_validator

from app.api.common import Caller, example
from app.core.errors import Conflict
from app.core.outputs import text_of

router = APIRouter(prefix="/api", tags=["documents"])


class Speech(BaseModel, extra="forbid", json_schema_extra={"examples": [{"text": "Hello."}]}):
    text: str | None = None
    run_id: str | None = None

    @model_validator(mode="after")
    def _one_of_them(self) -> "Speech":
        if (self.text is None) == (self.run_id is None):
            raise ValueError("give either `text` or `run_id`")
        return self


@router.post("/speech", response_class=Response, responses=example("RIFF...", "audio/wav"))
async def speak(caller: Caller, body: Speech) -> Response:
    """A text, or the answer of a run, as sound."""
    run = None if body.run_id is None else await caller.runtime.run(caller.owner, body.run_id)
    if run and run.status != "completed":
        raise Conflict(f"The run has no answer, as its status is {run.status}.")
    sound = await caller.runtime.library.voice.speak(text_of(run.output) if run else str(body.text))
    return Response(sound.data, media_type=sound.media_type)
