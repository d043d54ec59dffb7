import os
import pty
import subprocess
import sys
import time


def test_on_a_terminal_one_key_answers_and_an_arrow_key_does_not():
    keyboard, terminal = pty.openpty()
    code = "import asyncio; from rung.producers.cli.asking import ask; print(asyncio.run(ask('Well?', 'ar')))"
    pipes = {"stdin": terminal, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-P", "-c", code], **pipes) as process:
        assert process.stderr.read(7) == b"Well?: "
        for key in (b"\x1b[A", b"r"):
            os.write(keyboard, key)
            time.sleep(0.5)
        assert process.communicate(timeout=30)[0] == b"r\n"
