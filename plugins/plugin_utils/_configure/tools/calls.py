"""The calls that read, fill and empty a node's toolkit folder. Their scripts are in `scripts`."""

from __future__ import annotations

from pathlib import Path
from urllib.parse import quote

from ....module_utils._base import paths
from ....module_utils._probes.toolkit import MANIFEST
from ..._engine.progress import Totals
from ..._engine.shell import SHELL, Said, ShellStep, root_prefix, script
from ..._model.calls import Call
from ..._model.run import Node, Run
from ..._vendors.registry import VENDORS
from .archive import Archive

_SCRIPTS = Path(__file__).with_name("scripts")
_SHORT_S, _PIECE_S, _UNPACK_S, _DOWNLOAD_S = 300, 600, 3600, 4 * 3600
_NFS_CACHE_S = 70
# What shows, without Python, that a node has more to restore than the toolkit.
_TRACES = (paths.RECORD, paths.BOOT_DIR, paths.PACKAGES_RECORD, paths.UNIT, paths.LIMITS_FILE, paths.SLURMD_DROP_IN)


def _call(step: str) -> Call[Said]:
    return Call(SHELL, lambda result: dict(result["said"]), step)


SURVEY, CLAIM, PLACE, ADOPT, REMOVE = map(_call, ("survey", "claim", "place", "adopt", "remove"))


def send_survey(run: Run, node: Node) -> None:
    # A node that could be inspected has already said whether it is busy.
    devices = [] if node.inspected else [it.compute_device for it in VENDORS.values() if it.compute_device]
    login = ShellStep(script=script(root="/") + 'say login "$(id -u)"\n', timeout_s=_SHORT_S)
    node.send(SURVEY, {"steps": [login, _step(run, node, "survey", compute_devices=" ".join(devices))]}, _SHORT_S)


def send_claim(run: Run, node: Node) -> None:
    _send_change(node, CLAIM, [_step(run, node, "claim")])


def send_place(run: Run, node: Node, archive: Archive, login: int, totals: Totals) -> None:
    url = node.options.tools_url
    if url:
        url = quote(url + archive.path.name if url.endswith("/") else url, safe="%/:=&?~+!$,;'@()*[]")
        user_info = url.split("/")[2].rpartition("@")[0]
        url = url.replace(user_info, user_info.replace("@", "%40"), 1)  # curl would end the password at its first @.
        bring = _step(run, node, "download", _DOWNLOAD_S, bytes=archive.bytes)
        bring.update({"as_root": False, "stdin": f'url = "{url}"\n', "fetches_bytes": archive.bytes})
    else:
        target = f"{root_prefix(node.options.root)}{node.options.tools_dir}/incoming-{run.id}/archive"
        bring = ShellStep(upload=str(archive.path), to=target, timeout_s=_PIECE_S)
    about = {"bytes": archive.bytes, "checksum": archive.checksum, "identity": archive.identity, "strip": archive.depth}
    unpack = _step(run, node, "unpack", _UNPACK_S, programs=" ".join(archive.programs), **about)
    steps = [_step(run, node, "receive", _UNPACK_S, login=login), bring, unpack]
    _send_change(node, PLACE, steps, url=url, progress=totals)  # The URL is named so that its secrets are masked.


def send_adopt(run: Run, node: Node, identity: str, is_shared: bool) -> None:
    patience_s = _NFS_CACHE_S if is_shared else 0
    step = _step(run, node, "adopt", identity=identity, patience_s=patience_s)
    _send_change(node, ADOPT, [step])


def send_discard(run: Run, node: Node) -> None:
    _send_change(node, ADOPT, [_step(run, node, "discard")])


def send_remove(run: Run, node: Node) -> None:
    step = _step(run, node, "remove", _UNPACK_S, preview="yes" * run.check_mode, traces=" ".join(_TRACES))
    node.send(REMOVE, {"steps": [step]}, _SHORT_S, check_mode=run.check_mode)


def file_name(node: Node) -> str:
    """What stands for the node in a shared folder."""
    return "node-" + quote(node.name, safe="")


def _send_change(node: Node, call: Call[Said], steps: list[ShellStep], **more: object) -> None:
    node.send(call, {"steps": steps, **more}, _SHORT_S, check_mode=False)


def _step(run: Run, node: Node, name: str, timeout_s: float = _SHORT_S, **variables: object) -> ShellStep:
    options = node.options
    text = script(
        _SCRIPTS / "toolkit.sh",
        _SCRIPTS / f"{name}.sh",
        root=options.root,
        dir=options.tools_dir,
        token=run.id,
        node=file_name(node),
        user=options.job_user or options.launcher_user,
        manifest=MANIFEST,
        **variables,
    )
    return ShellStep(script=text, as_root=True, timeout_s=timeout_s)
