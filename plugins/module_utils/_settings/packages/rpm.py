"""What dnf, yum and zypper share: rpm's database."""

from __future__ import annotations

import re
from typing import Iterable, Sequence

from ..._base.errors import SettingError
from ..._base.text import version_key
from .manager import Package, PackageDatabase, PackageManager

RPM_LOCKED = r"can't create transaction lock"
LISTING = "%{NAME}\\t%{ARCH}\\t%|EPOCH?{%{EPOCH}:}|%{VERSION}-%{RELEASE}\\n"


class RpmManager(PackageManager):
    database_tool = "rpm"
    lock_files = ("/var/lib/rpm/.rpm.lock", "/usr/lib/sysimage/rpm/.rpm.lock")

    def database(self) -> PackageDatabase:
        lines = self.require("rpm", "--query", "--all", f"--queryformat={LISTING}").splitlines()
        rows = (line.split("\t") for line in lines if line.count("\t") == 2)
        return PackageDatabase([Package(name, arch, re.sub("^0:", "", version)) for name, arch, version in rows])

    def contents(self, file: str) -> list[str]:
        listed = self.require("rpm", "--query", "--list", "--nosignature", "--package", file)
        return re.findall(r"^/.*", listed, re.MULTILINE)

    def dependents(self, packages: Sequence[Package]) -> dict[str, list[str]]:
        found = {}
        for package in packages:
            result = self.ask("rpm", "--erase", "--test", f"{package.name}.{package.arch}")
            found[package.name] = parse_needed_by(result.stderr)
            if not result.ok and not found[package.name]:
                raise SettingError(self.complaint(result))
        return found

    def remove(self, packages: Sequence[Package], keep_configuration: Sequence[str]) -> None:
        # rpm, because the managers remove whatever depends on a package too, and want their repositories for it.
        self.require("rpm", "--erase", *(f"{package.name}.{package.arch}" for package in packages))


def parse_needed_by(text: str) -> list[str]:
    return sorted(set(re.findall(r" is needed by \(installed\) (\S+)-[^\s-]+-[^\s-]+$", text, re.MULTILINE)))


def newest_first(versions: Iterable[str]) -> list[str]:
    """Near enough to rpm's order: it only decides which of those that fit is taken."""

    def key(version: str) -> list[tuple[int, ...]]:
        epoch, _colon, rest = version.rpartition(":")
        return [version_key(part) for part in (epoch, *rest.split("-"))]

    return sorted(dict.fromkeys(versions), key=key, reverse=True)
