"""Hygon's DCUs and their driver."""

from ..machine import Accelerator, Driver, Module

VENDOR = 0x1D94


class Dcu(Accelerator):
    level: str = "auto"
    mode: str = "Normal"
    healthy: bool = True
    temperature_c: int = 37
    uncorrected_errors: int = 0
    peer_access: bool = True


class DcuDriver(Driver):
    version: str = "6.3.8"
    dtk: str | None = "25.04"
    loaded: bool = True
    perftest_memory: str | None = "rocm"
    device_mode: int = 0o666
    # What the stand-in for rccl-tests prints as the library's version and its toolkit's.
    nccl: str = "2.18.3"
    toolkit: str = "6.1.0"

    def problem(self, machine):
        return None if self.loaded else "no ROCm-capable device is detected"

    def direct_rdma(self, node):
        return ["peermem"]

    def install(self, machine):
        machine.modules["hycu"] = Module(version=self.version, loaded=self.loaded)
        if self.dtk:
            machine.files[f"/opt/dtk-{self.dtk}/.dtk_version"] = f"DTK-{self.dtk}\n"
            machine.files[f"/opt/dtk-{self.dtk}/env.sh"] = "export ROCM_PATH=/opt/dtk\n"
            machine.links["/opt/dtk"] = f"/opt/dtk-{self.dtk}"
        if not self.loaded:
            return
        machine.files.update({"/dev/kfd": "", "/dev/mkfd": "", "/sys/class/kfd/kfd/proc/.keep": ""})
        for card in self.visible(machine):
            sysfs, render_node = machine.device(card.address).sysfs, f"renderD{128 + card.index}"
            machine.files[f"{sysfs}/ras/umc_err_count"] = f"ue: {card.uncorrected_errors}\nce: 0\n"
            machine.files[f"{sysfs}/drm/{render_node}/dev"] = f"226:{128 + card.index}\n"
            machine.files[f"/dev/dri/{render_node}"] = ""
            for process in card.processes:
                machine.files[f"/sys/class/kfd/kfd/proc/{process['pid']}/queues/0/gpuid"] = f"{card.index}\n"
        machine.modes.update({path: self.device_mode for path in machine.files if path.startswith("/dev/")})
