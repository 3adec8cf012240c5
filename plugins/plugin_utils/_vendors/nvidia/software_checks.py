"""Whether the host's CUDA software and container toolkit fit its driver. The role `framework` tries the rest."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator

from ....module_utils._base.problem import problem_with
from ....module_utils._base.text import version_key
from ....module_utils._vendors.nvidia.probe import NvidiaFacts
from ....module_utils._vendors.nvidia.software import Library
from ..._model import software
from ..._model.fabric_settings import site_settings
from ..._model.finding import Check, Finding, Remedy
from ..._model.rules import vendor_check
from ..._model.run import Node

_NO_DRIVER = "the driver did not say which CUDA it supports"
_UPDATE_DRIVER = Remedy("configure", "install the driver's libcuda, so that `nvidia-smi` shows a CUDA version.")


def _supported(gpu: NvidiaFacts) -> str:
    return f"CUDA {gpu.cuda_version} or older, for driver {gpu.driver_version}"


def _is_newer(version: str, gpu: NvidiaFacts, digits: int) -> bool:
    return version_key(version)[:digits] > version_key(gpu.cuda_version or "")[:digits]


@vendor_check(
    NvidiaFacts,
    "software.cuda_toolkit",
    title="The driver can run the CUDA toolkit",
    reads="/usr/local/cuda*/version.json",
    rule="Fails if the default toolkit's major version is beyond the newest that the driver supports. Warns if only "
    "its minor version is, which runs without newer PTX and features, or if cuda-compat has to bridge the gap "
    "(NVIDIA's CUDA compatibility guide). A toolkit that is not the default only warns, and only of a major version.",
)
def cuda_toolkit(check: Check, _node: Node, gpu: NvidiaFacts) -> Iterator[Finding]:
    if gpu.driver_version is None:
        return  # gpu.driver says why
    if not gpu.software.toolkits:
        yield check.not_applicable("no toolkit on the host; frameworks and images bring their own")
    for toolkit in gpu.software.toolkits:
        if toolkit.version is None or gpu.cuda_version is None:
            reason = _NO_DRIVER if toolkit.version else "the toolkit does not say its version"
            broken = Remedy("configure", "reinstall the toolkit, or remove what is left of it.")
            yield check.unknown(reason, _UPDATE_DRIVER if toolkit.version else broken, component=toolkit.path)
            continue
        cannot_run = _is_newer(toolkit.version, gpu, 1)
        remedy = Remedy("configure", "upgrade the driver, or make an older toolkit the default.")
        if cannot_run and toolkit.is_default and not toolkit.has_forward_compatibility:
            yield check.failed(toolkit.version, _supported(gpu), remedy, component=toolkit.path)
        else:
            is_limited = cannot_run or (toolkit.is_default and _is_newer(toolkit.version, gpu, 2))
            yield check.advised(not is_limited, toolkit.version, _supported(gpu), remedy, component=toolkit.path)


@vendor_check(
    NvidiaFacts,
    "software.cuda_libraries",
    title="The driver can run the host's NCCL and cuDNN",
    reads="libnccl.so and libcudnn.so on the library path",
    rule="Fails if one was built for a major version of CUDA beyond the newest that the driver supports, and warns "
    "instead where cuda-compat is installed (NVIDIA's CUDA compatibility guide).",
)
def cuda_libraries(check: Check, _node: Node, gpu: NvidiaFacts) -> Iterator[Finding]:
    if gpu.driver_version is None:
        return  # gpu.driver says why
    for name, library in (("NCCL", gpu.software.nccl), ("cuDNN", gpu.software.cudnn)):
        if library is None:
            yield check.not_applicable("not on the host", component=name)
        elif library.cuda_version is None:
            yield check.not_applicable(f"{library.version} does not say which CUDA it is for", component=name)
        elif gpu.cuda_version is None:
            yield check.unknown(_NO_DRIVER, _UPDATE_DRIVER, component=name)
        else:
            is_bridged = any(toolkit.has_forward_compatibility for toolkit in gpu.software.toolkits)
            yield (check.advised if is_bridged else check.required)(
                not _is_newer(library.cuda_version, gpu, 1),
                f"{library.version} for CUDA {library.cuda_version}",
                _supported(gpu),
                Remedy("configure", f"install the build of {name} for the driver's CUDA, or upgrade the driver."),
                component=name,
                source=library.path,
            )


@vendor_check(
    NvidiaFacts,
    "software.nccl_plugin",
    title="NCCL can load its network plugins",
    reads="the ncclNetPlugin_v symbols in libnccl.so and libnccl-net*.so",
    rule="Warns if the plugin that the host's NCCL would open offers none of the interface versions that it looks "
    "for. NCCL then falls back to its built-in network without an error.",
)
def nccl_plugin(check: Check, node: Node, gpu: NvidiaFacts) -> Iterator[Finding]:
    nccl = gpu.software.nccl
    files = software.plugin_files(site_settings(node)) if software.uses_host_libraries(node) else []
    plugins = [plugin for plugin in gpu.software.network_plugins if posixpath.basename(plugin.path) in files]
    if not plugins:
        yield check.not_applicable("no plugin of the host is loaded")
    for plugin in plugins:
        if nccl is None or not nccl.plugin_interfaces or not plugin.plugin_interfaces:
            yield check.not_applicable(
                "no NCCL on the host, or no interface versions to compare", component=plugin.path
            )
        else:
            yield check.advised(
                not set(plugin.plugin_interfaces).isdisjoint(nccl.plugin_interfaces),
                _interfaces(plugin),
                f"one of {_interfaces(nccl)}, for NCCL {nccl.version}",
                Remedy("configure", "install a release of the plugin that fits this NCCL."),
                component=plugin.path,
            )


def _interfaces(library: Library) -> str:
    return ", ".join(f"v{version}" for version in library.plugin_interfaces)


@vendor_check(
    NvidiaFacts,
    "software.container_toolkit",
    title="Containers can use the GPUs",
    reads="nvidia-ctk --version",
    rule="Reported always. Fails where `readiness_expect.containers` is true and the toolkit is missing. "
    "Unknown if it is installed and gives no version.",
)
def container_toolkit(check: Check, node: Node, gpu: NvidiaFacts) -> Iterator[Finding]:
    version, problem = gpu.container_toolkit_version, problem_with("container_toolkit_version", gpu.problems)
    if problem:
        yield check.unreadable(problem)
    elif version or node.options.expect.containers:
        remedy = Remedy("configure", "install the NVIDIA Container Toolkit.")
        yield check.required(bool(version), version or "not installed", "installed", remedy)
    else:
        yield check.not_applicable("not installed")


@vendor_check(
    NvidiaFacts,
    "software.container_devices",
    title="Containers keep their GPUs when systemd reloads",
    reads="docker info and /dev/char",
    rule="Warns if containers run under Docker's systemd cgroup driver and /dev/char has no links to the GPUs. "
    "This collection never reloads systemd, but installing a package does.",
)
def container_devices(check: Check, node: Node, gpu: NvidiaFacts) -> Iterator[Finding]:
    docker = node.facts.software.docker
    if docker and docker.cgroup_driver == "systemd" and docker.running_containers and gpu.container_toolkit_version:
        remedy = Remedy("configure", "run `nvidia-ctk system create-dev-char-symlinks --create-all` at each boot.")
        observed = "links in /dev/char" if gpu.has_device_links else "no links in /dev/char"
        yield check.advised(gpu.has_device_links, observed, "links in /dev/char", remedy)
