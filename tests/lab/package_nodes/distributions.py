"""What a test does as a node's administrator, and made-up packages for the real managers.

The packages' names and dependencies follow Debian 12 and the spec files of rdma-core 43. Their files are empty.
"""

import hashlib
import posixpath
from dataclasses import dataclass

from ..root_tree import root_tree, rpm_tree
from .node import STORE

REPOSITORY = "/srv/repository"
ADDRESS = f"http://127.0.0.1{REPOSITORY}"
OLD, NEW, VENDORS = "44.0-2", "50.0-1", "2307mlnx47-1.2310055"
DRIVER_LIST = "/etc/libibverbs.d/mlx5.driver"
_STEPS = {"preinst": "pre", "postinst": "post", "prerm": "preun", "postrm": "postun"}


@dataclass(frozen=True)
class Made:
    name: str
    version: str = "1.0-1"
    needs: tuple = ()  # such as "libibverbs1 >= 44"
    files: tuple = ()
    conflicts: tuple = ()
    recommends: tuple = ()

    def script(self, step):
        return f"[ ! -e /run/steps/{self.name}.{step} ] || sh /run/steps/{self.name}.{step}"


class Distribution:
    def __init__(self, node):
        self.node = node

    def file_of(self, package):
        """Built once for all nodes."""
        digest = hashlib.sha256(repr(package).encode()).hexdigest()[:8]
        name = f"{package.name}-{digest}.{self.suffix}"
        if not (self.node.store / name).exists():
            self._build(package, f"/run/build/{digest}", f"{STORE}/{name}")
        return f"{STORE}/{name}"

    def offer(self, *packages):
        """Make these the repository's only packages."""
        self.offer_files(*map(self.file_of, packages))

    def offer_files(self, *files):
        self.node.sh(f"rm -rf {REPOSITORY}; mkdir {REPOSITORY}; cd {REPOSITORY}; cp {' '.join(files)} .; {self._index}")

    def install(self, *packages):
        self.node.sh(f"{self._install} {' '.join(map(self.file_of, packages))}")

    def installed(self):
        return dict(line.split(" ", 1) for line in self.node.sh(self._list).splitlines())

    def perftest(self, version="4.5-1", verbs=OLD, files=()):
        needs = (f"{self.library} >= {verbs.partition('-')[0]}", *self.perftest_needs)
        return Made("perftest", version, needs, ("/usr/bin/ib_write_bw", *files), recommends=("extras",))

    def everything(self):
        return [*self.libraries(), self.perftest()]

    def _lay_out(self, package, folder):
        for path in package.files:
            self.node.write(folder + path, "", 0o755 if posixpath.dirname(path) == "/usr/bin" else 0o644)


class Debian(Distribution):
    tool, suffix, library = "apt-get", "deb", "libibverbs1"
    perftest_needs = ("ibverbs-providers", "librdmacm1")
    lock, transaction = "/var/lib/dpkg/lock-frontend", "--no-remove"
    records = ("/var/log/", "/var/lib/dpkg/", "/var/lib/apt/extended_states", "/var/cache/")
    real_names = ("ibverbs-providers", "libibumad3", "libibverbs1", "librdmacm1", "perftest")
    tree = staticmethod(root_tree)
    _install = "dpkg --install"
    _list = "dpkg-query --show --showformat='${Package} ${Version}${db:Status-Abbrev}\\n' | sed 's/ii $//'"
    _index = """for deb in *.deb; do
        dpkg-deb --field $deb; printf 'Filename: ./%s\\nSize: %s\\n' $deb $(stat -c %s $deb)
        printf 'SHA256: %.64s\\n\\n' "$(sha256sum $deb)"
    done >Packages
    size=$(wc -c <Packages)
    printf 'Date: %s\\nSHA256:\\n %.64s %s Packages\\n' "$(date -Ru)" "$(sha256sum Packages)" $size >Release
    """

    def prepare(self):
        """The tree has Debian's own packages. They are packed up again for a repository, and then removed."""
        for name in self.real_names:
            self.node.sh(
                f"""mkdir -p /run/{name}/DEBIAN; cd /run/{name}
                dpkg --listfiles {name} | tar -cf - --no-recursion -T - | tar -xf -
                dpkg --status {name} | sed '/^Status:/d; /^Conffiles:/d; /^ \\/etc/d' >DEBIAN/control
                for part in $(dpkg-query --control-list {name}); do
                    cp $(dpkg-query --control-path {name} $part) DEBIAN/$part
                done
                [ ! -d etc ] || find etc -type f -printf '/%p\\n' >DEBIAN/conffiles
                dpkg-deb -Znone --build . {STORE}/{name}.deb"""
            )
        self.point_at(ADDRESS)
        self.node.sh(f"apt-get --yes purge {' '.join(self.real_names)}; groupdel rdma")

    def point_at(self, *addresses):
        self.node.write("/etc/apt/sources.list", "".join(f"deb [trusted=yes] {it} ./\n" for it in addresses))

    def fetch_lists(self):
        self.node.sh("apt-get update")

    def libraries(self, version=OLD):
        same = (f"libibverbs1 = {version}",)
        return [
            Made("libibverbs1", version, (), ("/usr/lib/libibverbs.so.1",)),
            Made("ibverbs-providers", version, same, ("/usr/lib/libmlx5.so.1", DRIVER_LIST)),
            Made("librdmacm1", version, same, ("/usr/lib/librdmacm.so.1",)),
        ]

    def _build(self, package, folder, target):
        self._lay_out(package, folder)
        relations = {"Depends": package.needs, "Conflicts": package.conflicts, "Recommends": package.recommends}
        fields = {"Package": package.name, "Version": package.version, "Architecture": "all"}
        for key, others in relations.items():
            fields[key] = ", ".join(it.replace(" ", " (", 1) + ")" if " " in it else it for it in others)
        fields |= {"Maintainer": "nobody", "Description": "made up"}
        control = {
            "control": "".join(f"{key}: {value}\n" for key, value in fields.items() if value),
            "conffiles": "".join(f"{path}\n" for path in package.files if path.startswith("/etc/")),
            "triggers": "activate-noawait ldconfig\n" * (package.name == self.library),
        }
        for name, text in control.items():
            self.node.write(f"{folder}/DEBIAN/{name}", text)
        for step in _STEPS:
            self.node.write(f"{folder}/DEBIAN/{step}", f"#!/bin/sh\n{package.script(step)}\n", 0o755)
        self.node.sh(f"dpkg-deb -Znone --build {folder} {target}")


class RpmDistribution(Distribution):
    suffix = "rpm"
    lock = "/var/lib/rpm/.rpm.lock"
    records = ("/var/log/", "/var/cache/", "/var/lib/rpm/", "/var/lib/dnf", "/var/lib/zypp", "/var/lib/YaST2")
    records += ("/var/tmp/rpm-tmp.", "/var/tmp/zypp.", "/tmp/tmp")  # what they leave when they are killed
    tree = staticmethod(rpm_tree)
    _install = "rpm --upgrade"
    _list = "rpm --query --all --queryformat='%{NAME} %{VERSION}-%{RELEASE}\\n'"
    _index = "createrepo_c --no-database ."

    def prepare(self):
        self.node.write("/etc/rpm/macros", "%_dbpath /var/lib/rpm\n")  # Debian's rpm keeps it in the home folder.
        self.node.sh(f"cd /usr/bin; rm apt-get dpkg-query {self._rival}")
        self.install(Made("release"))
        self.point_at(ADDRESS)

    def point_at(self, *addresses):
        sections = (f"[r{at}]\nname=r{at}\nbaseurl={it}\ngpgcheck=0\n" for at, it in enumerate(addresses))
        self.node.write(self.repositories, "".join(sections))

    def _build(self, package, folder, target):
        self._lay_out(package, f"{folder}/files")
        version, release = package.version.split("-")
        relations = {"Requires": package.needs, "Conflicts": package.conflicts, "Recommends": package.recommends}
        spec = [
            *(f"Name: {package.name}", f"Version: {version}", f"Release: {release}", "Summary: made up"),
            *("License: none", "AutoReqProv: no"),
            *(["Provides: /bin/sh", "Provides: system-release(releasever) = 9"] * (package.name == "release")),
            *(f"{key}: {other}" for key, others in relations.items() for other in others),
            *("%description", "%install", f"mkdir -p {folder}/files; cp -a {folder}/files/. %{{buildroot}}"),
            *(f"%{section}\n{package.script(step)}" for step, section in _STEPS.items()),
            "%files",
            *(f"%dir {posixpath.dirname(it)}\n%config {it}" if it == DRIVER_LIST else it for it in package.files),
        ]
        self.node.write(f"{folder}/spec", "\n".join(spec) + "\n")
        settings = (f"_topdir {folder}", f"_tmppath {folder}", "__os_install_post %{nil}")
        options = " ".join(f"--define '{setting}'" for setting in settings)
        self.node.sh(f"rpmbuild -bb --nodeps {options} {folder}/spec; mv {folder}/RPMS/*/*.rpm {target}")


class RedHat(RpmDistribution):
    tool, library, transaction, _rival = "dnf", "libibverbs", "install --assumeyes", "zypper"
    perftest_needs = ("librdmacm",)
    repositories = "/etc/yum.repos.d/test.repo"

    def fetch_lists(self):
        self.node.sh("dnf makecache")

    def libraries(self, version=OLD):
        return [
            Made("libibverbs", version, (), ("/usr/lib/libibverbs.so.1", "/usr/lib/libmlx5.so.1", DRIVER_LIST)),
            Made("librdmacm", version, (f"libibverbs = {version}",), ("/usr/lib/librdmacm.so.1",)),
        ]


class Suse(RpmDistribution):
    """Its libraries need rdma-core too, which is refused; here they are as on a node that has it."""

    tool, library, transaction, _rival = "zypper", "libibverbs1", "--no-force-resolution --name", "dnf"
    perftest_needs = ("librdmacm1",)
    repositories = "/etc/zypp/repos.d/test.repo"

    def prepare(self):
        super().prepare()
        self.node.write("/usr/bin/apt-get", "#!/bin/sh\nexit 1\n", 0o755)  # as the package zypper-aptitude has one

    def fetch_lists(self):
        self.node.sh("zypper --non-interactive refresh")

    def libraries(self, version=OLD):
        return [
            Made("libibverbs1", version, (f"libibverbs = {version}",), ("/usr/lib/libibverbs.so.1",)),
            Made("libibverbs", version, (f"libmlx5-1 = {version}",), (DRIVER_LIST,)),
            Made("libmlx5-1", version, (), ("/usr/lib/libmlx5.so.1",)),
            Made("librdmacm1", version, (f"libibverbs1 = {version}",), ("/usr/lib/librdmacm.so.1",)),
        ]
