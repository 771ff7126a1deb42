"""Types at the Windows program, on the console that Wine draws in a terminal.

check_console.py COMMAND...
"""

import fcntl
import os
import pty
import re
import select
import signal
import struct
import sys
import termios
import time
from pathlib import Path

ESCAPES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|\s")


class Terminal:
    def __init__(self, *arguments: str) -> None:
        self.process, self.screen = pty.fork()
        if self.process == 0:
            fcntl.ioctl(0, termios.TIOCSWINSZ, struct.pack("4H", 50, 200, 0, 0))
            os.execvp(sys.argv[1], [*sys.argv[1:], *arguments])
        self.shown = b""

    def type(self, keys: str) -> None:
        time.sleep(0.5)  # A prompt shows just before the read begins.
        self.shown = b""
        os.write(self.screen, keys.encode())

    def wait_for(self, text: str) -> None:
        """Wine may draw spaces as movements of the cursor, so both are ignored."""
        deadline = time.monotonic() + 60
        while ESCAPES.sub("", text) not in ESCAPES.sub("", self.shown.decode(errors="replace")):
            if time.monotonic() > deadline:
                os.kill(self.process, signal.SIGKILL)
                raise AssertionError(f"expected {text!r} in {self.shown[-2000:]!r}")
            if select.select([self.screen], [], [], 1)[0]:
                self.shown += os.read(self.screen, 1 << 16)

    def status(self) -> int:
        return os.waitstatus_to_exitcode(os.waitpid(self.process, 0)[1])


def edits_lines() -> None:
    chat = Terminal("chat", "-m", "demo")
    chat.wait_for("> ")
    chat.type("\x03")  # The chat goes on. Unlike Windows, Wine does not end the read.
    chat.type("/load 没有x\x7f.state\r")
    chat.wait_for("没有.state does not exist")
    chat.type("\x1b[A\r")
    chat.wait_for("没有.state does not exist")
    chat.type("/exit\r")
    assert chat.status() == 0


def stops_a_server_at_ctrl_c() -> None:
    server = Terminal("serve", "-m", "demo", "-p", "0")
    server.wait_for("Serving demo")
    server.type("\x03")
    server.wait_for("Finishing the running requests")
    assert server.status() == 0


def opens_its_page_at_a_double_click() -> None:
    """Wine gives a program a console of its own, and asks xdg-open for a browser."""
    browser, opened = Path("xdg-open").absolute(), Path("opened").absolute()
    browser.write_text(f'#!/bin/sh\necho "$1" >"{opened}"\n')
    browser.chmod(0o755)
    os.environ["PATH"] = f"{browser.parent}:{os.environ['PATH']}"
    server = Terminal()
    server.wait_for("Serving demo")
    deadline = time.monotonic() + 30
    while not (opened.exists() and opened.read_text()) and time.monotonic() < deadline:
        time.sleep(0.1)
    server.type("\x03")
    assert server.status() == 0
    assert opened.read_text().startswith("http://127.0.0.1:65530")


if __name__ == "__main__":
    for check in (edits_lines, stops_a_server_at_ctrl_c, opens_its_page_at_a_double_click):
        check()
        print("It", check.__name__.replace("_", " "), flush=True)
