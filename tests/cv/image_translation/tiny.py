"""Narrow GANs, their batches, and their twins with the same weights."""

import numpy as np

from readers.image_translation import Attributes
from tests.support import make_task
from zoo.runs.weights import named_tensors

TINY = {
    "cyclegan": "model.width=4 model.num_blocks=1 model.discriminator_width=3 model.discriminator_layers=2 "
    "model.pool_size=3 data.image_size=[16,20] train.batch_size=3",
    "stargan": "model.width=4 model.num_blocks=1 model.discriminator_width=3 model.discriminator_layers=3 "
    "model.critic_steps=2 data.image_size=[16,24] data.recipe_attributes=[a,b,c] train.batch_size=3",
    "stgan": "model.width=4 model.num_layers=3 model.discriminator_width=3 model.discriminator_layers=2 "
    "model.discriminator_hidden=5 model.critic_steps=2 data.image_size=[16,24] data.recipe_attributes=[a,b,c] "
    "train.batch_size=3",
}
MODELS = list(TINY)
THREE_DOMAINS = Attributes(classes=("a", "b", "c"), are_domains=True)
# For runs on the built-in faces.
SHORT = [
    *("device=cpu", "data.workers=0", "data.image_size=16", "data.recipe_attributes=[]", "log.visualdl=false"),
    *("log.every_steps=1", "train.epochs=1", "train.max_steps=4", "eval.batch_size=32", "data.centre_crop=1"),
]


def settings_of(config):
    return TINY[config.partition("_")[0]].split()


def tiny_task(config, *overrides, description=None):
    task = make_task(config, *settings_of(config), *overrides)
    return task if description is None else type(task)(task.config, description)


def random_batch(task, seed=0):
    rng = np.random.default_rng(seed)
    batch = task.architecture.random_batch(task.config.train.batch_size, True, rng)
    for key in sorted({"attributes", "target"} & batch.keys()):
        rows, count = batch[key].shape
        drawn = np.eye(count)[rng.integers(count, size=rows)]
        batch[key][...] = drawn if task.description.are_domains else rng.integers(2, size=(rows, count))
    if "target" in batch and len(batch["target"]) > 1:
        batch["target"][0] = batch["attributes"][0]
    return batch


def randomise(model, seed=0):
    """Biases and scales too, so that no mistake hides behind a 0 or a 1."""
    rng = np.random.default_rng(seed)
    for parameter in model.parameters():
        if not parameter.stop_gradient:
            spread = 0.3 if parameter.ndim == 1 else np.prod(parameter.shape[1:]) ** -0.5
            parameter.set_value(parameter.numpy() + rng.normal(0, spread, parameter.shape).astype(np.float32))


def paired(model, twin_model):
    """Our name for each of the twin's tensors. Both list them in the same order."""
    theirs = {name: x for name, x in twin_model.state_dict(keep_vars=True).items() if "num_batches" not in name}
    return dict(zip(named_tensors(model), theirs.values(), strict=True))


def share_weights(model, twin_model):
    import torch

    ours = named_tensors(model)
    for name, tensor in paired(model, twin_model).items():
        tensor.data.copy_(torch.from_numpy(ours[name].numpy()).view(tensor.shape))
