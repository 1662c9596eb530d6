"""A command on a pseudo-terminal, and as much of a terminal as it takes to say what a person would see."""

import codecs
import fcntl
import os
import pty
import re
import select
import struct
import subprocess
import termios

from tests.support.gateway import NARTHEX, TOKEN, clean_environment, eventually

PIECE = re.compile(r"\x1b\[([?\d;]*)([A-Za-z])|(.)", re.DOTALL)
UNFINISHED = re.compile(r"\x1b(\[[?\d;]*)?\Z")
CTRL_C, CTRL_D, CTRL_U, UP = "\x03", "\x04", "\x15", "\x1b[A"


def environment(url, home):
    ours = {"NARTHEX_URL": url, "NARTHEX_TOKEN": TOKEN, "HOME": str(home)}
    return clean_environment() | ours | {"TERM": "xterm", "PYTHONUTF8": "1", "PROMPT_TOOLKIT_NO_CPR": "1"}


class Terminal:
    def __init__(self, arguments, folder, env, rows=24, columns=100):
        self.rows, self.columns, self.raw = rows, columns, ""
        self._lines, self._row, self._column, self._drawn = [[]], 0, 0, 0
        self._decode = codecs.getincrementaldecoder("utf-8")().decode
        self._fd, theirs = pty.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))
        ends = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
        self.process = subprocess.Popen([NARTHEX, *arguments], cwd=folder, env=env, start_new_session=True, **ends)
        self._theirs = theirs

    def read(self, seconds=0):
        while select.select([self._fd], [], [], seconds)[0]:
            self.raw, seconds = self.raw + self._decode(os.read(self._fd, 65536)), 0
        return self.raw

    @property
    def text(self):
        """The screen, and all that has scrolled off it."""
        fresh = UNFINISHED.sub("", self.read()[self._drawn :])
        self._drawn += len(fresh)
        for number, order, letter in PIECE.findall(fresh):
            self._write(letter) if letter else self._obey(order, int(number) if number.isdecimal() else 0)
        return "\n".join("".join(line).rstrip() for line in self._lines).rstrip()

    def _write(self, letter):
        if letter == "\n" or (letter >= " " and self._column == self.columns):
            self._row, self._column = self._row + 1, 0
            self._lines += [[]] * (self._row == len(self._lines))
        if letter in "\r\b":
            self._column = max(self._column - 1, 0) if letter == "\b" else 0
        elif letter >= " ":
            line = self._lines[self._row]
            line += " " * (self._column + 1 - len(line))
            line[self._column] = letter
            self._column += 1

    def _obey(self, order, number):
        if order == "A":
            self._row = max(self._row - (number or 1), len(self._lines) - self.rows, 0)
        elif order in "CD":
            moved = min(self._column, self.columns - 1) + (number or 1) * (1 if order == "C" else -1)
            self._column = min(max(moved, 0), self.columns - 1)
        elif order in "JK":
            del self._lines[self._row][0 if number == 2 else self._column :]
            for line in self._lines[self._row + 1 :] if order == "J" else ():
                line.clear()

    def _wait(self, check):
        try:
            eventually(check)
        except AssertionError:
            raise AssertionError(f"The screen has:\n{self.text}") from None
        return self

    def shows(self, text, times=1):
        return self._wait(lambda: self.text.count(text) >= times)

    def asks(self, prompt=">"):
        """Waits until the last line is this prompt, with nothing typed."""
        return self._wait(lambda: self.text.endswith(prompt))

    def press(self, keys):
        os.write(self._fd, keys.encode())
        return self

    def has_read_its_keys(self):
        return not select.select([self._theirs], [], [], 0)[0]

    def answer(self, prompt, text):
        return self.asks(prompt).press(f"{text}\r")

    def say(self, text):
        """Pasted, as one would a long message."""
        before = len(self.asks().text)
        self.press(f"\x1b[200~{text}\x1b[201~")._wait(lambda: len(self.text) > before)
        return self.press("\r")

    def exit_code(self):
        self._wait(lambda: self.read() is None or self.process.poll() is not None)
        return self.process.returncode

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self._fd)
        os.close(self._theirs)
