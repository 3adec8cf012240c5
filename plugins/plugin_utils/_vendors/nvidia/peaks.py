"""The peak of each GPU model. docs/frameworks.md has the sources, and the measurements behind the shares."""

from __future__ import annotations

from dataclasses import replace
from typing import cast

from ....module_utils._facts import NodeFacts
from ....module_utils._vendors.nvidia.probe import NvidiaFacts
from ..interface import Peak

# The less power a part has for each TFLOPS of its peak, the smaller its share.
_PEAKS = {
    ("1db1", "1db5", "1db8"): Peak(125, 0.65),  # V100 SXM
    ("1db4", "1db6"): Peak(112, 0.65),  # V100 PCIe
    ("1df6",): Peak(130, 0.65),  # V100S
    ("1eb8",): Peak(65, 0.3),  # T4
    ("20b0", "20b2", "20f3"): Peak(312, 0.8, is_measured=True),  # A100 SXM, A800 SXM 80 GB
    ("20b3", "20bd"): Peak(312, 0.8),  # A100 SXM 64 GB, A800 SXM 40 GB
    ("20b5", "20f1", "20f5", "20f6"): Peak(312, 0.65),  # A100 and A800 PCIe
    ("20b7",): Peak(165, 0.55),  # A30
    ("2235",): Peak(149.7, 0.65),  # A40
    ("2236",): Peak(125, 0.5),  # A10
    ("2237",): Peak(70, 0.8),  # A10G
    ("2230",): Peak(154.8, 0.65),  # RTX A6000
    ("2204",): Peak(71, 0.8),  # RTX 3090
    ("26b9",): Peak(362, 0.55),  # L40S
    ("26b5",): Peak(181, 0.65),  # L40
    ("26ba",): Peak(119.5, 0.8),  # L20
    ("27b8",): Peak(121, 0.4),  # L4
    ("26b1",): Peak(364, 0.4),  # RTX 6000 Ada
    ("2684",): Peak(165.2, 0.8),  # RTX 4090
    ("2685",): Peak(147, 0.8),  # RTX 4090 D
    ("2330", "2335", "2342", "2348"): Peak(989, 0.65, is_measured=True),  # H100 and H200 SXM, GH200
    ("2324", "2339"): Peak(989, 0.65),  # H800 SXM, H100 SXM 94 GB
    ("2322", "2331"): Peak(756, 0.5),  # H800 and H100 PCIe
    ("2321", "233a"): Peak(835, 0.5),  # H100 and H800 NVL
    ("233b",): Peak(835, 0.65),  # H200 NVL
    ("2329",): Peak(148, 0.9, is_measured=True),  # H20
    ("230e", "232c"): Peak(148, 0.9),  # H20 NVL16, H20-3e
    ("2901", "3182"): Peak(2250, 0.65, is_measured=True),  # B200, B300
    ("2941",): Peak(2500, 0.65, is_measured=True),  # GB200
    ("31c2",): Peak(2500, 0.65),  # GB300
    ("2bb1", "2bb5"): Peak(500, 0.55),  # RTX PRO 6000 Blackwell, at 600 W
    ("2b85",): Peak(209.5, 0.8),  # RTX 5090
}
_BY_DEVICE_ID = {device_id: peak for device_ids, peak in _PEAKS.items() for device_id in device_ids}


def matmul_peak(facts: NodeFacts) -> Peak | None:
    gpu = cast(NvidiaFacts, facts.gpu)
    # Asked of the driver, since the bus may also hold a display card that takes no part.
    peak = next((_BY_DEVICE_ID.get(device.pci_device_id or "") for device in gpu.devices), None)
    limits = [(device.power_limit_w, device.default_power_limit_w) for device in gpu.devices]
    power_share = min([1.0, *(limit / default for limit, default in limits if limit and default)])
    return peak and replace(peak, power_share=power_share)
