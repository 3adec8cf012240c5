"""The Kubernetes API, asked on the controller through kubectl and the user's kubeconfig."""

from __future__ import annotations

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .._options.typed import Options
from .._vendors.registry import VENDORS

MANAGER = "gpu-cluster-readiness"  # the name under which the API notes the fields that we set
_LONGEST_CALL_S = 600  # kubectl fetches a long list in pages, and its own limit is for each of them
# Only these fields are printed, since a pod's variables may hold secrets.
_POD_FIELDS = (
    "{.spec.nodeName}",
    "{.metadata.namespace}/{.metadata.name}",
    "{.spec.resourceClaims}",
    "{.spec['containers','initContainers'][*].resources['limits','requests']}",
)
_NOT_ENDED = "status.phase!=Succeeded,status.phase!=Failed"


class KubernetesError(Exception):
    """The API could not be asked, or has refused."""


@dataclass
class ApiNode:
    name: str
    version: str  # changes whenever anybody changes the node
    machine_id: str
    system_uuid: str
    boot_id: str
    is_cordoned: bool
    is_cordoned_by_us: bool
    labels: dict[str, str]
    annotations: dict[str, str]
    conditions: dict[str, dict[str, str]]  # by type


@dataclass(frozen=True)
class Kubectl:
    kubeconfig: str | None
    context: str | None
    timeout_s: int

    @classmethod
    def of(cls, options: Options) -> Kubectl:
        return cls(options.kubeconfig, options.kube_context, options.probe_timeout)

    def nodes(self) -> list[ApiNode]:
        return _nodes_in(self._run("get", "nodes", "--output=json", "--show-managed-fields"))

    def node(self, name: str) -> ApiNode:
        return _nodes_in(self._run("get", f"node/{name}", "--output=json", "--show-managed-fields"))[0]

    def accelerator_pods(self) -> dict[str, list[str]]:
        """By the name of their node, the pods that have been given accelerators and have not ended."""
        template = "{range .items[*]}" + r'{"\t"}'.join(_POD_FIELDS) + r'{"\n"}{end}'
        listed = self._run(
            "get", "pods", "--all-namespaces", f"--field-selector={_NOT_ENDED}", f"--output=jsonpath={template}"
        )
        pods: dict[str, list[str]] = {}
        try:
            for node, name, claims, resources in (line.split("\t") for line in listed.splitlines()):
                # A claim does not say what kind of device it is for.
                if claims or any(map(_has_accelerator, resources.split())):
                    pods.setdefault(node, []).append(name)
        except (ValueError, AttributeError):
            raise KubernetesError("kubectl printed something other than pods") from None
        return pods

    def patch(self, name: str, change: dict[str, Any], *options: str) -> None:
        self._run("patch", f"node/{name}", f"--field-manager={MANAGER}", f"--patch={json.dumps(change)}", *options)

    def apply(self, change: dict[str, Any]) -> None:
        """Unlike a patch, it makes the API note who has set each field even on a node that has no such notes yet."""
        options = ("--server-side", "--force-conflicts", "--validate=false", f"--field-manager={MANAGER}")
        self._run("apply", *options, "--filename=-", document={"apiVersion": "v1", "kind": "Node", **change})

    def _run(self, *arguments: str, document: object = None) -> str:
        command = ["kubectl", f"--request-timeout={self.timeout_s}s", *arguments]
        command += [f"--kubeconfig={Path(self.kubeconfig).expanduser()}"] if self.kubeconfig else []
        command += [f"--context={self.context}"] if self.context else []
        shown = f"`kubectl {' '.join(arguments[:2])}`"
        try:
            done = subprocess.run(
                command,
                input=json.dumps(document) if document else "",
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=max(_LONGEST_CALL_S, self.timeout_s),
                check=False,
            )
        except OSError as error:
            raise KubernetesError(f"kubectl cannot be run on the controller: {error.strerror}") from None
        except subprocess.TimeoutExpired:
            raise KubernetesError(f"{shown} did not finish") from None
        if done.returncode:
            # Its last line is for people; those before it are its log.
            raise KubernetesError(f"{shown} failed: {done.stderr.strip().rpartition(chr(10))[2][:300]}")
        return done.stdout


def _has_accelerator(quantities: str) -> bool:
    """Schedulers that share a device have names of their own for it, such as volcano.sh/vgpu-number."""
    domains = tuple(f"{vendor.resource_domain}/" for vendor in VENDORS.values() if vendor.resource_domain)
    asked = (name.lower() for name, amount in json.loads(quantities).items() if amount != "0")
    return any(name.startswith(domains) or "gpu" in name for name in asked)


def _nodes_in(text: str) -> list[ApiNode]:
    try:
        document = json.loads(text)
        return [_node(it) for it in document.get("items", [document])]
    except (ValueError, LookupError, AttributeError, TypeError):
        raise KubernetesError("kubectl printed something other than nodes") from None


def _node(item: dict[str, Any]) -> ApiNode:
    about, status = item["metadata"], item.get("status", {})
    machine = status.get("nodeInfo", {})
    notes = about.get("managedFields", ())
    cordoners = {it.get("manager") for it in notes if "f:unschedulable" in it.get("fieldsV1", {}).get("f:spec", {})}
    return ApiNode(
        name=about["name"],
        version=about["resourceVersion"],
        machine_id=machine.get("machineID", ""),
        system_uuid=machine.get("systemUUID", ""),
        boot_id=machine.get("bootID", ""),
        is_cordoned=bool(item.get("spec", {}).get("unschedulable")),
        is_cordoned_by_us=cordoners == {MANAGER},
        labels=about.get("labels", {}),
        annotations=about.get("annotations", {}),
        conditions={it["type"]: it for it in status.get("conditions", ())},
    )
