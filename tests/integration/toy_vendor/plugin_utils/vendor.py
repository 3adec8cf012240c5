from ..._base.model_names import Model
from ..interface import Vendor
from . import checks

VENDOR = Vendor(
    tool="toy-smi",
    compared_values=lambda _facts: {},
    describe=lambda _facts, card: Model(card.model, card.memory_mib),
    checks=(checks,),
    framework_build="rocm",
)
