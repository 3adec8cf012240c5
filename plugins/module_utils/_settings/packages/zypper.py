"""zypper, read through its XML output."""

from __future__ import annotations

from xml.etree import ElementTree

from ..._base.errors import SettingError
from ..._base.process import FAILED, CommandResult
from .manager import SCRATCH, Package, PackagePlan, Request, brief
from .parts import PERFTEST, PROVIDER, VERBS
from .rpm import RPM_LOCKED, RpmManager, newest_first

# A reboot is advised, zypper should be restarted, or a repository was skipped.
_DONE_WITH_A_REMARK = (102, 103, 106)


class Zypper(RpmManager):
    tool = "zypper"
    names = {PERFTEST: ["perftest"], VERBS: ["libibverbs1"], PROVIDER: ["libibverbs", "libmlx5-1"]}  # noqa: RUF012
    siblings = ("libibverbs", "libmlx5-1", "libefa1", "librdmacm1", "libibumad3")
    locked = rf"System management is locked|{RPM_LOCKED}"

    def refresh(self) -> str:
        result = self.ask(*self._command("refresh"))
        return "" if result.ok else self.complaint(result)

    def versions(self, name: str) -> list[str]:
        search = self._command("--no-refresh", "search", "--details", "--match-exact", "--type=package", name)
        return newest_first(it.get("edition", "") for it in _stream(self.ask(*search).stdout).iter("solvable"))

    def plan(self, request: Request) -> PackagePlan:
        result = self.ask(*self._install(request, "--dry-run"))
        if not result.ok:
            raise self.unresolved(result)
        return parse_summary(result.stdout)

    def download(self, request: Request) -> list[str]:
        self.require(*self._install(request, "--download-only"))
        patterns = (f"{SCRATCH}/{'*/' * depth}*.rpm" for depth in range(6))  # laid out as the repository is
        return [self.host.path(file) for pattern in patterns for file in self.host.glob(pattern)]

    def install(self, request: Request) -> None:
        self.require(*self._install(request))

    def ask(self, *argv: str) -> CommandResult:
        result = super().ask(*argv)
        if argv[0] == self.tool and result.returncode in _DONE_WITH_A_REMARK:
            result.problem = None
        return result

    def complaint(self, result: CommandResult) -> str:
        stream = _stream(result.stdout)
        errors = [it for it in stream.iter("message") if it.get("type") == "error"]
        said = brief(it.text or "" for it in (*errors, *stream.iter("description")))
        return f"zypper says: {said}" if said and result.problem == FAILED else super().complaint(result)

    def _command(self, *words: str) -> list[str]:
        return [self.tool, "--non-interactive", "--xmlout", f"--pkg-cache-dir={self.host.path(SCRATCH)}", *words]

    def _install(self, request: Request, *flags: str) -> list[str]:
        named = [f"{name}={version}" if version else name for name, version in request.items()]
        return self._command(
            "--no-refresh", "install", "--no-recommends", "--no-force-resolution", *flags, "--name", *named
        )


def parse_summary(text: str) -> PackagePlan:
    summary = _stream(text).find("install-summary")
    if summary is None:
        raise SettingError("zypper printed no summary of what it would install")
    plan = PackagePlan()
    for group in summary:
        for it in group.iter("solvable"):
            if group.tag == "to-install":
                plan.adds.append(Package(it.get("name", ""), it.get("arch", ""), it.get("edition", "")))
            else:
                plan.touches.append(it.get("name", ""))
    return plan


def _stream(text: str) -> ElementTree.Element:
    try:
        return ElementTree.fromstring(text)
    except ElementTree.ParseError:
        return ElementTree.Element("stream")
