"""narthex example-server"""

from app.demo.server import server


def run() -> int:
    server.run()
    return 0
