"""Each GPU model by its PCI id: what it is beyond the driver's name for it, and its peak.

The ids are those in the README of NVIDIA's open kernel modules.
docs/reference/frameworks.md has the sources of the peaks.
"""

from __future__ import annotations

from dataclasses import replace

from ....module_utils._facts import NodeFacts
from ....module_utils._vendors.nvidia.probe import NvidiaFacts
from ....module_utils._vendors.nvidia.smi_xml import NvidiaGpu
from ..._base.model_names import Model
from ..interface import Peak

_MAKER = "NVIDIA Tesla GeForce Quadro Tensor Core 英伟达"
_BOARD = "HGX DGX NVLink NVSwitch"
_PRODUCTS = {
    "1db1 1db5": f"V100 SXM2 HBM2 {_BOARD}",
    "1db8": f"V100 SXM3 HBM2 {_BOARD}",
    "20b0 20b2 20b3": f"A100 SXM4 HBM2e {_BOARD}",
    "20b5 20f1": "A100 PCIe HBM2e",
    "20bd 20f3": f"A800 SXM4 HBM2e {_BOARD}",
    "20f5 20f6": "A800 PCIe HBM2e",
    "2330": f"H100 SXM5 HBM3 {_BOARD}",
    "2339": f"H100 SXM5 HBM2e {_BOARD}",
    "2331": "H100 PCIe HBM2e",
    "2321": "H100 NVL PCIe HBM3",
    "2324": f"H800 SXM5 HBM3 {_BOARD}",
    "2322": "H800 PCIe HBM2e",
    "233a": "H800 NVL PCIe HBM3",
    "2335": f"H200 SXM5 HBM3e {_BOARD}",
    "233b": "H200 NVL PCIe HBM3e",
    "2329": f"H20 SXM5 HBM3 {_BOARD}",
    "232c": f"H20 3e SXM5 HBM3e {_BOARD}",
    "2342": "GH200 HBM3 Grace Superchip",
    "2348": "GH200 HBM3e Grace Superchip NVL2",
    "2901": f"B200 SXM6 HBM3e NVL8 {_BOARD}",
    "3182": f"B300 SXM6 HBM3e Ultra NVL8 NVL16 {_BOARD}",
    # The driver does not say which rack a tray is in.
    "2941": "GB200 HBM3e Grace Superchip NVL72 NVL36 NVL4 DGX",
    "31c2": "GB300 HBM3e Ultra Grace Superchip NVL72 DGX",
    # V100, V100S and A30
    "1db4 1db6 1df6 20b7": "PCIe HBM2",
    # T4, A40, A10, A10G, A16, L40, L40S, L20, L4 and L2
    "1eb8 2235 2236 2237 25b6 26b5 26b9 26ba 27b8 27b6": "PCIe GDDR6",
}
_PRODUCT_OF = {device_id: words for device_ids, words in _PRODUCTS.items() for device_id in device_ids.split()}
# These NVL cards are PCIe cards too, but "H100 PCIe" is the name of the one with 80 GB.
_BESIDE_A_PCIE_MODEL = ("2321", "233a")
# By a word of the driver's name: a word of an order that then needs it too. A Quadro RTX 6000 is no RTX 6000 Ada.
_VARIANTS = {"SFF": ("rtx", "sff"), "Max-Q": ("rtx", "max"), "Ada": ("quadro", "ada")}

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
_PEAK_OF = {device_id: peak for device_ids, peak in _PEAKS.items() for device_id in device_ids}

# In GB/s, from the data sheets. Where variants share an id, the slowest.
_MEMORY_PEAKS = {
    "1db1 1db5 1db4 1db6": 900,  # V100
    "20b0 20f1 20bd 20f6": 1555,  # A100 and A800, 40 GB
    "20b5 20f5": 1935,  # the same on PCIe, 80 GB
    "20b2 20f3": 2039,  # and on SXM, 80 GB
    "2331 2322": 2000,  # H100 and H800 PCIe
    "2330 2324": 3350,  # H100 and H800 SXM
    "2321": 3900,  # H100 NVL
    "2329 2342": 4000,  # H20, GH200 with HBM3
    "2335 233b 2348": 4800,  # H200, GH200 with HBM3e
    "2901 2941 3182 31c2": 7700,  # B200 to GB300
    "26b5 26b9 26ba": 864,  # L40, L40S, L20
}
_MEMORY_PEAK_OF = {device_id: peak for device_ids, peak in _MEMORY_PEAKS.items() for device_id in device_ids.split()}


def memory_peak_gbytes_s(facts: NodeFacts) -> float | None:
    return next((_MEMORY_PEAK_OF.get(it.pci_device_id or "") for it in facts.gpu_as(NvidiaFacts).devices), None)


def describe(_facts: NodeFacts, gpu: NvidiaGpu) -> Model:
    product = _PRODUCT_OF.get(gpu.pci_device_id or "", "PCIe" if "RTX" in (gpu.model or "") else "")
    only_with = tuple(rule for word, rule in _VARIANTS.items() if word in (gpu.model or "").split())
    only_with += (("pcie", "nvl 94gb"),) if gpu.pci_device_id in _BESIDE_A_PCIE_MODEL else ()
    return Model(f"{gpu.model}; {product}; {_MAKER} {gpu.architecture or ''}", gpu.memory_mib, only_with)


def matmul_peak(facts: NodeFacts) -> Peak | None:
    gpu = facts.gpu_as(NvidiaFacts)
    # Asked of the driver, since the bus may also hold a display card that takes no part.
    peak = next((_PEAK_OF.get(device.pci_device_id or "") for device in gpu.devices), None)
    limits = [(device.power_limit_w, device.default_power_limit_w) for device in gpu.devices]
    power_share = min([1.0, *(limit / default for limit, default in limits if limit and default)])
    return peak and replace(peak, power_share=power_share)
