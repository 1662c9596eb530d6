"""JavaScript sends half of an emoji that it has cut, and the SDKs can neither parse that nor quote it."""

from starlette.types import Message, Receive

from app.core.encoding import well_formed_json


def mended(receive: Receive) -> Receive:
    async def receive_whole() -> Message:
        pieces = [(message := await receive()).get("body", b"")]
        while message.get("more_body"):
            pieces.append((message := await receive()).get("body", b""))
        if message["type"] == "http.request":
            message["body"] = well_formed_json(b"".join(pieces))
        elif message.get("text"):
            message["text"] = well_formed_json(message["text"].encode()).decode()
        return message

    return receive_whole
