"""What a GPU is beyond the driver's name for it. The ids are those in the README of NVIDIA's open kernel modules."""

from __future__ import annotations

from ....module_utils._facts import NodeFacts
from ....module_utils._vendors.nvidia.smi_xml import NvidiaGpu
from ..._base.model_names import Model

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
_BY_DEVICE_ID = {device_id: words for device_ids, words in _PRODUCTS.items() for device_id in device_ids.split()}
# These NVL cards are PCIe cards too, but "H100 PCIe" is the name of the one with 80 GB.
_BESIDE_A_PCIE_MODEL = ("2321", "233a")
# By a word of the driver's name: a word of an order that then needs it too. A Quadro RTX 6000 is no RTX 6000 Ada.
_VARIANTS = {"SFF": ("rtx", "sff"), "Max-Q": ("rtx", "max"), "Ada": ("quadro", "ada")}


def describe(_facts: NodeFacts, gpu: NvidiaGpu) -> Model:
    product = _BY_DEVICE_ID.get(gpu.pci_device_id or "", "PCIe" if "RTX" in (gpu.model or "") else "")
    only_with = tuple(rule for word, rule in _VARIANTS.items() if word in (gpu.model or "").split())
    only_with += (("pcie", "nvl 94gb"),) if gpu.pci_device_id in _BESIDE_A_PCIE_MODEL else ()
    return Model(f"{gpu.model}; {product}; {_MAKER} {gpu.architecture or ''}", gpu.memory_mib, only_with)
