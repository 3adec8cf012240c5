"""dnf, and yum 3 of CentOS 7, from which it has its command line and its table of a transaction."""

from __future__ import annotations

import re
from typing import ClassVar, Sequence

from ..._base.process import FAILED
from .manager import NETWORK_TIMEOUT_S, SCRATCH, Package, PackagePlan, Request
from .parts import PERFTEST, PROVIDER, VERBS
from .rpm import RPM_LOCKED, RpmManager, newest_first

_SETTINGS = ("exit_on_lock=1", "*.skip_if_unavailable=1", f"timeout={NETWORK_TIMEOUT_S}", "retries=2")


class Dnf(RpmManager):
    tool = "dnf"
    names = {PERFTEST: ["perftest"], VERBS: ["libibverbs"], PROVIDER: ["libibverbs"]}  # noqa: RUF012
    siblings = ("librdmacm", "libibumad")
    locked = rf"already locked by|holding the yum lock|Could not obtain|{RPM_LOCKED}"
    _settings: ClassVar[Sequence[str]] = ("install_weak_deps=0",)
    _refresh: ClassVar[Sequence[str]] = ("makecache", "--refresh")

    def refresh(self) -> str:
        result = self.ask(*self._command("--assumeyes", *self._refresh))
        if result.ok and re.search(r"Error|Errno|Failed|Cannot|Could not", result.stderr):
            result.problem = FAILED  # it has skipped a repository
        return "" if result.ok else self.complaint(result)

    def versions(self, name: str) -> list[str]:
        result = self.ask(*self._command("--assumeno", "--showduplicates", "list", "available", name))
        return parse_list(result.stdout, name)

    def plan(self, request: Request) -> PackagePlan:
        result = self.ask(*self._install(request, "--assumeno"))
        if "\nTransaction Summary" not in result.stdout:  # It exits 1 for the answer no, too.
            result.problem = result.problem or FAILED
            raise self.unresolved(result)
        return parse_table(result.stdout)

    def download(self, request: Request) -> list[str]:
        self.require(
            *self._install(request, "--assumeyes", "--downloadonly", f"--downloaddir={self.host.path(SCRATCH)}")
        )
        return [self.host.path(file) for file in self.host.glob(f"{SCRATCH}/*.rpm")]

    def install(self, request: Request) -> None:
        self.require(*self._install(request, "--assumeyes"))

    def _command(self, *words: str) -> list[str]:
        settings = (f"--setopt={setting}" for setting in (*_SETTINGS, *self._settings))
        return [self.tool, "--color=never", "--debuglevel=2", *settings, *words]

    def _install(self, request: Request, *flags: str) -> list[str]:
        named = [f"{name}-{version}" if version else name for name, version in request.items()]
        return self._command("install", *flags, *named)


class Yum(Dnf):
    tool = "yum"
    # It would save each transaction that is declined in /tmp, and may be set to add 32-bit packages.
    _settings = ("autosavets=0", "multilib_policy=best")
    _refresh = ("--setopt=*.metadata_expire=0", "makecache", "fast")


def parse_list(text: str, name: str) -> list[str]:
    return newest_first(re.findall(rf"^{re.escape(name)}\.(?!src|i686)\w+\s+(\d\S*)", text, re.MULTILINE))


def parse_table(text: str) -> PackagePlan:
    table = text.partition("\nTransaction Summary")[0].rpartition("=\n")[2]
    plan = PackagePlan(touches=re.findall(r"^ +replacing +(\S+?)(?:\.\w+)? ", table, re.MULTILINE))
    heading = ""
    # A cell that is too wide pushes the rest of its row to a further line, which is indented more.
    for row in re.split(r"\n(?!  )", table):
        cells = row.split()
        if not row.startswith(" "):
            heading = row or heading
        elif heading.startswith("Installing") and len(cells) > 3:
            plan.adds.append(Package(*cells[:3]))
        elif cells and not heading.startswith(("Skip", "Not ")):
            plan.touches.append(cells[0])
    return plan
