"""The command line on a pseudo-terminal of 80 by 24."""

import contextlib
import os
import re
import termios

from tests.support.waiting import wait_for


class Terminal:
    def __init__(self, product, arguments, environment):
        self._keyboard, screen = os.openpty()
        termios.tcsetwinsize(screen, (24, 80))
        os.set_blocking(self._keyboard, False)
        self.process = product.spawn(
            *arguments,
            env={"TERM": "xterm-256color", **environment},
            stdin=screen,
            stdout=screen,
            stderr=screen,
            preexec_fn=lambda: os.login_tty(os.dup(0)),
        )
        os.close(screen)
        self._bytes = b""

    @property
    def raw(self):
        with contextlib.suppress(OSError, TypeError):
            while chunk := os.read(self._keyboard, 65536):
                self._bytes += chunk
        return self._bytes.decode(errors="replace")

    @property
    def text(self):
        return re.sub(r"\x1b\[[0-9;?]*[a-zA-Z]", "", self.raw.replace("\r\n", "\n").replace("\r", "\n"))

    def expect(self, text):
        wait_for(lambda: text in self.text or self.process.poll() is not None, repr(text))
        assert text in self.text, self.text

    def answer(self, question, keys):
        wait_for(lambda: self.text.rstrip().endswith(question) or self.process.poll() is not None, question)
        asked = self.text
        os.write(self._keyboard, keys.encode())
        wait_for(lambda: self.text != asked, "the echo")

    def exit_code(self):
        wait_for(lambda: self.raw is not None and self.process.poll() is not None, "the command to end")
        assert "Traceback" not in self.text, self.text
        return self.process.returncode

    def close(self):
        """Hang up."""
        if self._keyboard is not None:
            os.close(self._keyboard)
            self._keyboard = None
        self.process.wait(30)
