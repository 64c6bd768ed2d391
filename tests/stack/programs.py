"""Find the programs that tests need, and install them where that is allowed."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
import unittest
from contextlib import contextmanager
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "driftgauge"

# Each program's Debian package.
_PACKAGES = {
    "alertmanager": "prometheus-alertmanager",
    "amtool": "prometheus-alertmanager",
    "chromium": "chromium",
    "java": "default-jre-headless",
    "mvn": "maven",
    "node": "nodejs",
    "npm": "npm",
    "openssl": "openssl",
    "prometheus": "prometheus",
    "promtool": "prometheus",
    "redis-server": "redis-server",
}


class MissingProgram(unittest.SkipTest):
    """Skips the test that needed the program."""


def require(program):
    """The program's path. If it cannot be had, the test is skipped, or fails under CI=true."""
    package = _PACKAGES.get(program, program)

    def find():
        return shutil.which(program) or (program == "alertmanager" and shutil.which(package))

    if not find() and program in _PACKAGES and os.geteuid() == 0 and shutil.which("apt-get"):
        with _installing():
            if not find():
                _apt_install(package)
    return find() or _give_up(program, f"sudo apt-get install {package}")


def from_conda_forge(package, name=None):
    """The path of a conda-forge package's program, for those that the system lacks or has too old."""
    prefix = CACHE / package
    program = prefix / "bin" / (name or package)
    command = ["micromamba", "create", "-y", "-q", "-p", str(prefix), "-c", "conda-forge", package]
    with _installing():
        if not program.exists() and shutil.which("micromamba"):
            run(command)
    return str(program) if program.exists() else _give_up(f"conda-forge's {package}", " ".join(command))


def kafka_jars():
    """The folder with the broker's jars, which Maven fills once."""
    pom = Path(__file__).with_name("pom.xml")
    jars = CACHE / f"kafka-{hashlib.sha256(pom.read_bytes()).hexdigest()[:12]}"
    if not jars.exists():
        maven = require("mvn")
        with _installing():
            if not jars.exists():
                partial = jars.with_suffix(".partial")
                run(
                    [
                        maven,
                        "-q",
                        "-B",
                        "-f",
                        pom,
                        "dependency:copy-dependencies",
                        f"-DoutputDirectory={partial}",
                    ]
                )
                partial.rename(jars)
    return jars


def python_packages(requirements):
    """A folder with the packages that the file pins, and none of their dependencies."""
    folder = CACHE / f"python-{hashlib.sha256(requirements.read_bytes()).hexdigest()[:12]}"
    with _installing():
        if not folder.exists():
            partial = folder.with_suffix(".partial")
            options = ["--quiet", "--no-deps", "--no-compile", "--ignore-requires-python", "--upgrade"]
            run([sys.executable, "-m", "pip", "install", *options, "--target", partial, "-r", requirements])
            partial.rename(folder)
    return folder


def node_packages(pins):
    """A folder with the npm packages that the file pins, and none of their dependencies."""
    folder = CACHE / f"node-{hashlib.sha256(pins.read_bytes()).hexdigest()[:12]}"
    if not folder.exists():
        npm, partial, names = require("npm"), folder.with_suffix(".partial"), pins.read_text().split()
        with _installing():
            if not folder.exists():
                partial.mkdir(exist_ok=True)
                run([npm, "pack", "--silent", "--pack-destination", partial, *names])
                for name, _, version in (pin.rpartition("@") for pin in names):
                    archive = partial / f"{name.lstrip('@').replace('/', '-')}-{version}.tgz"
                    (partial / name).mkdir(parents=True, exist_ok=True)
                    run(["tar", "-xzf", archive, "-C", partial / name, "--strip-components=1"])
                partial.rename(folder)
    return folder


def _give_up(program, remedy):
    message = f"{program} is missing; install it with: {remedy}"
    if os.environ.get("CI") == "true":
        raise RuntimeError(message)
    raise MissingProgram(message)


@contextmanager
def _installing():
    """Parallel test processes take turns."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _apt_install(package):
    print(f"installing {package}", file=sys.stderr)
    apt = ["apt-get", "-q", "-y", "-o", "DPkg::Lock::Timeout=300"]
    environment = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
    run([*apt, "update"], environment)
    with _no_services():
        run([*apt, "install", "--no-install-recommends", package], environment)


@contextmanager
def _no_services():
    """Debian starts a server as it installs it, unless this policy forbids it. An existing policy stands."""
    policy = Path("/usr/sbin/policy-rc.d")
    if policy.exists():
        yield
        return
    policy.write_text("#!/bin/sh\nexit 101\n")
    policy.chmod(0o755)
    try:
        yield
    finally:
        policy.unlink()


def run(command, environment=None):
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{(done.stdout + done.stderr)[-3000:]}")
