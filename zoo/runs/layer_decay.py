"""Layer-wise decay of the learning rate: how far each parameter of any network lies from its head."""

from collections.abc import Sequence

from paddle import Tensor, nn

from zoo.architecture import outermost_blocks


def layer_scales(model: nn.Layer, decay: float, paths: Sequence[str] = ()) -> dict[int, float]:
    """The learning rate factor of each parameter, by its `id`. Each layer at one of `paths` is a separate network."""
    networks = [layer for path, layer in model.named_sublayers() if path in paths] or [model]
    scales: dict[int, float] = {}
    for network in networks:
        for distance, level in enumerate(reversed(_levels(network))):
            scales |= {id(parameter): decay**distance for parameter in level}
    return scales


def _levels(network: nn.Layer) -> list[list[Tensor]]:
    """The stem, each block, and the head, in the order of their declaration. All outside a `backbone` is the head."""
    trunk = dict(network.named_children()).get("backbone", network)
    blocks = outermost_blocks(trunk)
    block_of = {layer: block for block in blocks for layer in block.sublayers(include_self=True)}
    levels: list[list[Tensor]] = []
    placed: set[int] = set()  # a tied parameter counts where it comes first
    previous = None  # the block of the last level
    for layer in trunk.sublayers(include_self=True):
        own = [one for one in layer.parameters(include_sublayers=False) if id(one) not in placed]
        if not own:
            continue
        placed.update(map(id, own))
        block = block_of.get(layer)
        follows = block is None and all(one.ndim <= 1 for one in own)  # such as a normalisation layer
        if not levels or (not follows and (block is not previous or not blocks)):
            levels.append([])
            previous = block
        levels[-1] += own
    head = [parameter for parameter in network.parameters() if id(parameter) not in placed]
    return [*levels, head] if head else levels
