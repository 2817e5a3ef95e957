# SPDX-License-Identifier: GPL-2.0
"""Usage: in_terminal.py COLUMNS COMMAND

Runs ngpoll top in a terminal, then COMMAND beside it, and then presses q. Prints what the terminal
was sent before and after COMMAND, as JSON.
"""

import json
import os
import pty
import subprocess
import sys
import termios

columns, command = sys.argv[1:]
ours, theirs = pty.openpty()
termios.tcsetwinsize(theirs, (24, int(columns)))
settings = termios.tcgetattr(theirs)
top = subprocess.Popen([sys.executable, "-m", "ngpoll", "top"], stdin=theirs, stdout=theirs)


def frames(count):
    """A frame that has begun is cut off."""
    text = b""
    while text.count(b"ngpoll top") <= count:
        text += os.read(ours, 65536)
    return text[: text.rindex(b"ngpoll top")].decode()


before = frames(3)
subprocess.run(command, shell=True, check=True)
termios.tcflush(ours, termios.TCIFLUSH)
after = frames(3)
os.write(ours, b"q")
assert top.wait(60) == 0
assert termios.tcgetattr(theirs) == settings
print(json.dumps([before, after]))
