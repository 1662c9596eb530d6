"""A video as a few frames and its sound, by ffmpeg in the sandbox."""

import re
from pathlib import Path

from app.core.errors import Unavailable
from app.knowledge.reading.kinds import Unreadable
from app.knowledge.reading.pieces import ORIGINAL, Piece, clock
from app.knowledge.spec import MediaSpec
from app.sandbox.jails import Mount
from app.sandbox.process import Outcome, Sandbox

SOUND = "sound.m4a"
FRAME = ("-frames:v", "1", "-vf", "scale='min(1024,iw)':-2", "-pix_fmt", "yuvj420p", "-threads", "1")


async def take_apart(sandbox: Sandbox, folder: Path, spec: MediaSpec) -> list[Piece]:
    """Gives the frames, which are evenly spaced and at least a second apart. Any sound is left in its file."""

    async def ffmpeg(start: float, *output: str) -> Outcome:
        options = "-nostdin", "-y", "-v", "error", "-threads", "2", "-filter_threads", "1", "-ss", str(start)
        line = ["ffmpeg", *options, "-i", ORIGINAL, "-map_metadata", "-1", *output]
        try:
            outcome = await sandbox.run(line, "", [Mount(folder, "write")], folder)
        except Unavailable as error:
            raise Unreadable(f"video is read in the sandbox. {str(error).rstrip('.')}") from None
        if outcome.limit:
            raise Unreadable(f"ffmpeg was stopped at the sandbox's {outcome.limit}")
        return outcome

    # By its packets, since a recording may state no length, or a false one.
    copied = await ffmpeg(0, "-c", "copy", "-progress", "-", "-f", "null", "-")
    if copied.code or not (times := re.findall(r"out_time_us=(\d+)", copied.output)):
        raise Unreadable("it needs ffmpeg in the sandbox" if copied.code == 127 else "it is corrupt")
    if (seconds := int(times[-1]) / 1e6) > spec.minutes * 60:
        raise Unreadable(f"it is over {spec.minutes:g} minutes long")
    await ffmpeg(0, "-vn", "-ac", "1", "-ar", "16000", "-b:a", "40k", SOUND)
    count, frames = max(1, min(spec.frames, int(seconds))), []
    for n in range(count):
        await ffmpeg(start := seconds * (n + 0.5) / count, *FRAME, name := f"frame-{n}.jpg")
        frames += [Piece("", clock(start), picture=name)] * is_plain_file(folder / name)
    return frames


def is_plain_file(path: Path) -> bool:
    """A link that was made in the sandbox must not be followed outside it."""
    return path.is_file() and not path.is_symlink()
