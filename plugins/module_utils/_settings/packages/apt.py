"""apt and dpkg. Lists and downloads go to a folder of our own, so the node's stay as they are."""

from __future__ import annotations

import contextlib
import re
import shutil
from typing import Sequence
from urllib.parse import unquote

from ..._base.process import FAILED, CommandResult
from .manager import (
    NETWORK_TIMEOUT_S,
    SCRATCH,
    Package,
    PackageDatabase,
    PackageManager,
    PackagePlan,
    Request,
    brief,
)
from .parts import PERFTEST, PROVIDER, VERBS

STATES = "${Package}\\t${Architecture}\\t${Version}\\t${Config-Version}\\t${Status}\\n"
RELATIONS = "${Package}\\t${Status}\\t${Provides}\\t${Pre-Depends},${Depends}\\n"
_ABSENT = ("not-installed", "config-files")
_LISTS, _ARCHIVES, _NO_HOOKS = f"{SCRATCH}/lists", f"{SCRATCH}/archives", f"{SCRATCH}/apt.conf"
_UPDATE_HOOKS = ("Pre-Invoke", "Post-Invoke", "Post-Invoke-Success", "Post-Invoke-Stats")
_LEAST_PRIORITY = 100  # below it are the versions that the site has pinned away
_SETTINGS = (
    *("Dir::Cache::pkgcache=", "Dir::Cache::srcpkgcache=", "Dir::Log::Planner=/dev/null"),
    *("APT::Install-Recommends=false", "APT::Install-Suggests=false", "APT::Get::AutomaticRemove=false"),
    *(f"Acquire::{scheme}::Timeout={NETWORK_TIMEOUT_S}" for scheme in ("http", "https")),
    *("Acquire::Retries=1", "Acquire::Languages=none", "DPkg::Lock::Timeout=0"),
    *("Dpkg::Use-Pty=false", "Dpkg::Options::=--force-confold"),
)


class Apt(PackageManager):
    tool, database_tool = "apt-get", "dpkg-query"
    names = {PERFTEST: ["perftest"], VERBS: ["libibverbs1"], PROVIDER: ["ibverbs-providers"]}  # noqa: RUF012
    siblings = ("ibverbs-providers", "librdmacm1", "libibumad3")
    locked = r"Could not get lock|locked by another process"
    lock_files = ("/var/lib/dpkg/lock-frontend", "/var/lib/dpkg/lock")
    can_preview = True
    _folders: Sequence[str] = ()

    def database(self) -> PackageDatabase:
        return parse_states(self.require("dpkg-query", "--show", f"--showformat={STATES}"))

    def refresh(self) -> str:
        for folder in (_LISTS, _ARCHIVES):
            self.host.make_dirs(f"{folder}/partial")
        # With a copy of the node's lists, apt fetches only what has changed, and has something if it fetches nothing.
        for path in self.host.glob("/var/lib/apt/lists/*_*"):
            if re.search(r"Release|_Packages", path) and not self.host.is_dir(path):
                with contextlib.suppress(FileNotFoundError):
                    shutil.copy2(self.host.path(path), self.host.path(_LISTS))
        # The hooks would tell the node that its own lists are fresh.
        self.host.write_file(_NO_HOOKS, "".join(f"#clear APT::Update::{hook};\n" for hook in _UPDATE_HOOKS))
        self._folders = [
            f"Dir::State::lists={self.host.path(_LISTS)}",
            f"Dir::Cache::archives={self.host.path(_ARCHIVES)}",
        ]
        result = self.ask("apt-get", *self._options(), f"--config-file={self.host.path(_NO_HOOKS)}", "update")
        # It exits 0 when it cannot reach a repository.
        return "" if result.ok and "Failed to fetch" not in result.stderr else self.complaint(result, any_status=True)

    def versions(self, name: str) -> list[str]:
        return parse_policy(self.require("apt-cache", *self._options(), "policy", name))

    def plan(self, request: Request) -> PackagePlan:
        result = self.ask(*self._install(request, "--simulate"))
        if not result.ok:
            raise self.unresolved(result)
        return parse_simulation(result.stdout)

    def download(self, request: Request) -> list[str]:
        # Packages in a folder of the node are used where they are.
        local = re.findall(r"^'file:(/\S+)' ", self.require(*self._install(request, "--print-uris")), re.MULTILINE)
        self.require(*self._install(request, "--download-only"))
        return [*map(unquote, local), *map(self.host.path, self.host.glob(f"{_ARCHIVES}/*.deb"))]

    def contents(self, file: str) -> list[str]:
        return re.findall(r"^[^d].*? \.(/\S+)", self.require("dpkg-deb", "--contents", file), re.MULTILINE)

    def install(self, request: Request) -> None:
        self.require(*self._install(request, "--no-remove", "--no-upgrade"))

    def dependents(self, packages: Sequence[Package]) -> dict[str, list[str]]:
        relations = self.require("dpkg-query", "--show", f"--showformat={RELATIONS}")
        return parse_dependents(relations, [package.name for package in packages])

    def remove(self, packages: Sequence[Package], keep_configuration: Sequence[str]) -> None:
        # dpkg, because apt removes whatever depends on a package too, and does nothing after an interruption.
        named = {f"{package.name}:{package.arch}": package.name in keep_configuration for package in packages}
        self.require("dpkg", "--force-remove-reinstreq", "--remove", *named)
        leftovers = {f"{package.name}:{package.arch}" for package in self.database().leftovers}
        purged = [name for name, is_kept in named.items() if name in leftovers and not is_kept]
        if purged:
            self.require("dpkg", "--purge", *purged)

    def resume(self) -> None:
        self.require("dpkg", "--configure", "--pending")

    def automatic(self) -> list[str]:
        return self.require("apt-mark", *self._options(), "showauto").split()

    def complaint(self, result: CommandResult, any_status: bool = False) -> str:
        # Unmet dependencies and dpkg's errors are among the progress on standard output.
        pattern = r"^(?:[EW]: .*|dpkg: .*(?:\n .*)*| .* (?:Depends|PreDepends|Breaks|Conflicts): .*)"
        said = brief(re.findall(pattern, f"{result.stdout}\n{result.stderr}", re.MULTILINE))
        if said and (result.problem == FAILED or (result.ok and any_status)):
            return f"{result.argv[0]} says: {said}"
        return super().complaint(result)

    def _options(self) -> list[str]:
        return [f"--option={setting}" for setting in (*_SETTINGS, *self._folders)]

    def _install(self, request: Request, *flags: str) -> list[str]:
        named = [f"{name}={version}" if version else name for name, version in request.items()]
        return ["apt-get", *self._options(), "--yes", *flags, "install", *named]


def parse_states(text: str) -> PackageDatabase:
    database = PackageDatabase()
    for line in text.splitlines():
        name, arch, version, configured, status = line.split("\t")
        selection, flag, state = status.split()
        package = Package(name, arch, version)
        if state == "config-files":
            database.leftovers.append(package)
        if state in _ABSENT:
            continue
        database.installed.append(package)
        if selection == "hold":
            database.held.append(package)
        # A whole package is also half-configured while it handles another's trigger.
        is_in_trigger = state == "half-configured" and configured == version and selection in ("install", "hold")
        if flag != "ok" or not (state == "installed" or state.startswith("triggers-") or is_in_trigger):
            database.unfinished.append(package)
    return database


def parse_policy(text: str) -> list[str]:
    rows = re.findall(r"^ (?:\*\*\*|   ) (\S+) (-?\d+)", text, re.MULTILINE)
    return [version for version, priority in rows if int(priority) >= _LEAST_PRIORITY]


def parse_simulation(text: str) -> PackagePlan:
    plan = PackagePlan(touches=re.findall(r"^(?:Remv|Purg) ([^\s:]+)", text, re.MULTILINE))
    for line in re.findall(r"^Inst (.*)", text, re.MULTILINE):
        # The version that is installed would stand before the bracket.
        new = re.match(r"([^\s:]+)\S* \((\S+) .*?\[(\S+)\]\)", line)
        if new:
            plan.adds.append(Package(new.group(1), new.group(3), new.group(2)))
        else:
            plan.touches.append(line.split()[0])
    return plan


def parse_dependents(text: str, names: Sequence[str]) -> dict[str, list[str]]:
    rows = [row for row in (line.split("\t") for line in text.splitlines()) if row[1].split()[-1] not in _ABSENT]
    providers: dict[str, set[str]] = {}
    for name, _status, provides, _depends in rows:
        for offered in (name, *_names_in(provides)):
            providers.setdefault(offered, set()).add(name)
    dependents: dict[str, set[str]] = {name: set() for name in names}
    for name, _status, _provides, depends in rows:
        for alternatives in depends.split(","):
            serving = {provider for wanted in _names_in(alternatives) for provider in providers.get(wanted, ())}
            for needed in serving if serving <= dependents.keys() else ():
                dependents[needed].add(name)
    return {name: sorted(found - {name}) for name, found in dependents.items()}


def _names_in(relations: str) -> list[str]:
    return re.findall(r"(?:^|[,|])\s*([^\s,|:(]+)", relations)
