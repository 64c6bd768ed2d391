"""KServe's and MLServer's own request and response types, without their servers."""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from pathlib import Path

from tests.stack.programs import python_packages


def server_module(name):
    """Imports it past its package's `__init__`, which would bring in uvicorn, Kubernetes and gRPC."""
    package = name.partition(".")[0]
    if package not in sys.modules:
        spec = ModuleSpec(package, None, is_package=True)
        folder = python_packages(Path(__file__).with_suffix(".txt"))
        spec.submodule_search_locations.append(str(folder / package))
        sys.modules[package] = module_from_spec(spec)
    return import_module(name)
