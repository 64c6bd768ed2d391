"""Child processes that never outlive this one, and servers built on them."""

import random
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
import time
from http.server import ThreadingHTTPServer
from pathlib import Path

_ports_given = set()


def free_port():
    """From below the ephemeral range, so that no outgoing connection takes it while a server restarts."""
    while True:
        port = random.SystemRandom().randrange(10_000, 32_000)
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        if port not in _ports_given:
            _ports_given.add(port)
            return port


def wait_until(condition, seconds=30, what=None):
    """Call `condition` until it returns something true, and return that."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what or condition.__qualname__}")
        time.sleep(0.05)
    return result


class Process(subprocess.Popen):
    """A `Popen` that is killed when this process ends, even by `kill -9`."""

    def __init__(self, command, **options):
        super().__init__([str(part) for part in command], start_new_session=True, **options)
        # The guard's input closes when we die.
        self._guard = subprocess.Popen(
            ["sh", "-c", f"read _; kill -9 {self.pid}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def poll(self):
        return self._dismiss_guard(super().poll())

    def wait(self, timeout=None):
        return self._dismiss_guard(super().wait(timeout))

    def _dismiss_guard(self, status):
        if status is not None:  # The id is free again, and may soon be a stranger's.
            with self._guard:
                self._guard.kill()
        return status


class Startable:
    """Runs for the length of a `with` block, and is closed even if it fails to start."""

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *_):
        self.close()


class LoopbackHttp(ThreadingHTTPServer):
    """Serves from a thread of this process, for the length of a `with` block."""

    def __init__(self, handler):
        super().__init__(("127.0.0.1", 0), handler)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Server(Startable):
    """Keeps its port and its data across restarts. Subclasses give `command` and `is_ready`."""

    def __init__(self):
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.directory = Path(tempfile.mkdtemp(prefix=f"driftgauge-{type(self).__name__.lower()}-"))
        self.process = None

    def start(self):
        command = self.command()
        with (self.directory / "log").open("ab") as log:
            self.process = Process(
                command, cwd=self.directory, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        name = type(self).__name__
        wait_until(lambda: self.process.poll() is not None or self.is_ready(), 120, f"{name} to start")
        if self.process.returncode is not None:
            raise RuntimeError(f"{name} did not start:\n{self.log()[-3000:]}")
        return self

    def stop(self):
        """Shut down cleanly."""
        self.resume()
        self.process.terminate()
        self.process.wait(60)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def restart(self):
        """Stop cleanly unless already stopped or killed, and start again."""
        self.stop()
        self.start()

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)

    def close(self):
        """Kill the server and delete its data."""
        if self.process:
            self.kill()
        shutil.rmtree(self.directory, ignore_errors=True)

    def log(self):
        return (self.directory / "log").read_text(errors="replace")
