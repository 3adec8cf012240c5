from ....module_utils._vendors.toy.vendor import ToyFacts
from ..._model.finding import Remedy
from ..._model.rules import vendor_check


@vendor_check(ToyFacts, "toy.fans", title="The fans turn", reads="toy-smi", rule="Fails for a fan that stands.")
def fans(check, _node, gpu):
    for card, rpm in gpu.fans_rpm.items():
        yield check.required(rpm > 0, rpm, "above 0", Remedy("return", "replace the card."), component=card)
