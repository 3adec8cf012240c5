import fnmatch
import re

from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._play.catalogue import CATALOGUE
from support.runs import PROJECT
from support.settings import configure, small_cluster

PAGE = (PROJECT / "docs/reference/safety.md").read_text()
# What the stand-ins write when they are called.
EFFECTS_OF_TOOLS = ["/var/lib/simulator/*", "/sys/module/nvidia_peermem/*", "/proc/modules"]


def test_the_page_names_every_setting():
    assert [setting.name for setting in CATALOGUE.settings if f"| `{setting.name}` |" not in PAGE] == []


def test_the_page_lists_every_file_that_configure_writes(tmp_path):
    ondemand = {"/etc/systemd/system/multi-user.target.wants/ondemand.service": ""}
    cluster = small_cluster(tmp_path, 2, "h100,dcu", ["1:acs_on", "1:slurmd_memlock"], files=ondemand)
    before = cluster.snapshot()
    configure(cluster, readiness_acs="disable", readiness_gpu_clocks="lock", readiness_dcu_performance_level="high")
    changed = [path for path, digest in cluster.snapshot().items() if before.get(path) != digest]
    files = [path[path.index("/") :] for path in changed if not (tmp_path / "nodes" / path).is_dir()]
    assert len(files) > 20
    # The page names configuration space by its link.
    files = [re.sub(r"^/sys/devices/pci", "/sys/bus/pci/devices/", path) for path in files]
    listed = [*re.findall(r"`(/[^`]+)`", PAGE), *EFFECTS_OF_TOOLS]
    assert [path for path in files if not any(fnmatch.fnmatch(path, pattern) for pattern in listed)] == []
