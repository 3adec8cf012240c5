"""Where the collection keeps its own files on a node."""

from __future__ import annotations

STATE_DIR = "/var/lib/gpu_cluster_readiness"
RECORD = f"{STATE_DIR}/record.json"
BOOT_DIR = f"{STATE_DIR}/boot"
PACKAGES_RECORD = f"{STATE_DIR}/packages.json"

SOAKS_DIR = f"{STATE_DIR}/soaks"  # what each soak has sampled, until a report holds it
STORAGE_NOTES_DIR = f"{STATE_DIR}/storage"  # the folders of storage tests that are under way
TOOLS_DIR = "/opt/gpu_cluster_readiness/tools"
TOOLS_DIRS = f"{STATE_DIR}/toolkits"  # a line for each folder, the newest last, once one other than the default is used

RUN_DIR = "/run/gpu_cluster_readiness"
SESSIONS_FOLDER = f"{RUN_DIR}/launch"
DRIVER_LINKS = f"{RUN_DIR}/driver-libraries"
LOCK = f"{RUN_DIR}/lock.json"

# The last file wins, and packages also use names that start with a letter.
LIMITS_FILE = "/etc/security/limits.d/zz-gpu-cluster-readiness.conf"
FIREWALLD_RULES = "/etc/gpu-cluster-peers.json"

UNIT_DIR = "/etc/systemd/system"
UNIT_NAME = "gpu-cluster-readiness.service"
UNIT = f"{UNIT_DIR}/{UNIT_NAME}"
UNIT_LINK = f"{UNIT_DIR}/multi-user.target.wants/{UNIT_NAME}"


def drop_in(unit: str) -> str:
    return f"{UNIT_DIR}/{unit}.d/90-gpu-cluster-readiness.conf"


SLURMD_DROP_IN = drop_in("slurmd.service")
