"""The Helm chart, a project for it, and the service run from what a kubelet would mount."""

import base64
import os
import subprocess
from pathlib import Path

import numpy as np
import yaml

from consumer.config.reference_file import save_reference
from sketches import build_reference
from tests import command, traffic
from tests.deployment import Replica
from tests.stack.programs import from_conda_forge

CHART = Path(__file__).parents[2] / "deploy/helm/driftgauge"
EVERYTHING = {key: {"enabled": True} for key in ("serviceMonitor", "prometheusRule", "dashboards")}


def helm(*arguments, kubeconfig=os.devnull):
    """Without a `kubeconfig`, only for commands that ask no cluster."""
    program = from_conda_forge("kubernetes-helm", "helm")
    environment = {"KUBECONFIG": str(kubeconfig), "HOME": str(Path(kubeconfig).parent)}
    return subprocess.run([program, *map(str, arguments)], env=environment, capture_output=True, text=True)


def wide_reference(features, seed):
    """About 5 kB for each further feature, which compresses as badly as real bins do."""
    data, random = traffic.draw(3000, seed), np.random.default_rng(seed)
    columns = {name: data[name] for name in traffic.FEATURES}
    columns |= {f"x{number}": random.normal(size=3000) for number in range(features)}
    return build_reference(columns, score="score", segments=["country"])


def write_project(folder, references, **settings):
    """A folder for each team, with its model's file and reference."""
    for name, reference in references.items():
        (team := folder / "teams" / name).mkdir(parents=True)
        (team / f"{name}.model.yaml").write_text(f"reference: {name}.reference.json\n")
        save_reference(reference, team / f"{name}.reference.json")
    config = folder / "driftgauge.yaml"
    config.write_text(yaml.safe_dump(settings | {"model_files": "teams/*/*.model.yaml"}))
    return config


def provisioned(config, values):
    """The file of ConfigMaps, and helm's options for the generated values and these."""
    out = config.parent / "out"
    command.result("provision", out, "--kubernetes", "-c", config)
    (out / "own.yaml").write_text(yaml.safe_dump(values))
    return out / "kubernetes/configmaps.yaml", ["-f", out / "kubernetes/values.yaml", "-f", out / "own.yaml"]


def start_pod(pod, objects, root):
    """Mounts lie under `root`, and so do the paths that the pod names. It listens on loopback."""
    (container,) = pod["containers"]
    volumes = {volume["name"]: volume for volume in pod["volumes"]}
    for mount in container["volumeMounts"]:
        (folder := root / mount["mountPath"][1:]).mkdir(parents=True)
        for source in volumes[mount["name"]].get("projected", {}).get("sources", []):
            for path, content in _projected(source, objects).items():
                (file := folder / "..data" / path).parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(content)
                if not (link := folder / Path(path).parts[0]).exists():
                    link.symlink_to(Path("..data", link.name))
    environment = {
        own["name"]: str(root) * own["value"].startswith("/") + own["value"] for own in container["env"]
    }
    assert environment.pop("DRIFTGAUGE_LISTEN") == f"0.0.0.0:{container['ports'][0]['containerPort']}"
    assert container["args"][0] == "run"
    return Replica(root / container["workingDir"][1:], container["args"][1:], environment)


def _projected(source, objects):
    ((kind, wanted),) = source.items()
    (found,) = (
        o for o in objects if (o["kind"].lower(), o["metadata"]["name"]) == (kind.lower(), wanted["name"])
    )
    data = found["binaryData" if kind == "configMap" else "data"]
    paths = {item["path"]: item["key"] for item in wanted.get("items", [])} or {key: key for key in data}
    return {path: base64.b64decode(data[key]) for path, key in paths.items()}
