"""narthex worker"""

from app.cli import serve


def run(host: str, port: int) -> int:
    return serve.run(host, port, demo=False, only_works=True)
