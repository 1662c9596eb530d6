"""What is printed for good, and below it the few lines that still change."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager

from rich.cells import cell_len, set_cell_size
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from app.cli.terminal.connection import complain
from app.cli.text import one_line, printable

FRAME_SECONDS = 0.08


class Screen:
    def __init__(self, stderr: bool = False, still: bool = False) -> None:
        """A still screen has no lines that change, for when something else prints to the same terminal."""
        self.console = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
        self.console.on_broken_pipe = _broken_pipe  # type: ignore[method-assign]
        self._animated = not still and self.console.is_interactive and self.console.file.isatty()
        self.activity = self._trouble = ""
        self.tail: Sequence[Text] = ()
        self._spinner = Spinner("dots", style="dim")
        self._live: Live | None = None
        self._spaced = True

    def print(self, *parts: RenderableType) -> None:
        self.console.print(Group(*parts), crop=False)
        self._spaced = False

    def space(self) -> None:
        """One empty line, however often it is asked for."""
        if not self._spaced:
            self.console.print()
        self._spaced = True

    def typed(self) -> None:
        """A prompt has left its line."""
        self._spaced = False

    def note(self, text: str, style: str = "dim") -> None:
        self.print(Text(printable(text), style))

    def line(self, *parts: tuple[str, str]) -> None:
        """Pieces of text with their styles, cut to the width."""
        pieces = [Text(one_line(text), style) for text, style in parts if text]
        self.print(Text(" ", no_wrap=True, overflow="ellipsis").join(pieces))

    def table(self, cells: Iterable[Sequence[str]]) -> None:
        """The first column is what one would type, and the last gives way if the screen is narrow."""
        rows = [[one_line(cell) for cell in row] for row in cells]
        widths = [max(map(cell_len, column)) + 2 for column in zip(*rows, strict=True)]
        for row in rows:
            line = Text("".join(map(set_cell_size, row[:-1], widths)) + row[-1], no_wrap=True, overflow="ellipsis")
            line.stylize("cyan", 0, len(row[0]))
            self.print(line)

    def warn(self, text: str) -> None:
        with self.paused():
            complain(text)

    def trouble(self, text: str) -> None:
        """With the connection, or "" when it is over."""
        self._trouble = text
        if not self._live:
            complain(text or "Connected again.")

    def __rich__(self) -> RenderableType:
        doing = Text(one_line(self._trouble or self.activity), "yellow" if self._trouble else "dim")
        doing.truncate(self.console.width - 3, overflow="ellipsis")
        self._spinner.update(text=doing or Text(" "))
        gap = [Text()] * (bool(self.tail) and not self._spaced)
        # What scrolls off the top can't be drawn over, and would be left there twice.
        return Group(*gap, *self.tail[-max(self.console.height - 4, 1) :], self._spinner)

    def _start(self) -> None:
        self._live = Live(self, console=self.console, auto_refresh=False, transient=True, redirect_stdout=False)
        self._live.start(refresh=True)

    def _stop(self) -> None:
        if live := self._live:
            self._live = None
            live.stop()

    @contextmanager
    def paused(self) -> Iterator[None]:
        was_live = self._live
        self._stop()
        yield
        if was_live:
            self._start()

    @asynccontextmanager
    async def live(self, before_frame: Callable[[], None]) -> AsyncIterator[None]:
        async def animate() -> None:
            while True:
                await asyncio.sleep(FRAME_SECONDS)
                if self._live:
                    before_frame()
                    self._live.refresh()

        if self._animated:
            self._start()
        frames = asyncio.create_task(animate())
        try:
            yield
        finally:
            frames.cancel()
            self._trouble, self.tail = "", ()
            self._stop()


def _broken_pipe() -> None:
    """Rich would exit with 1, which says that a run failed."""
    raise BrokenPipeError
