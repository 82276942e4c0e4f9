"""Comparing our gradients with those of a transformers model."""

import numpy as np

from zoo.pretrained.loading import translate
from zoo.pretrained.source import find_source
from zoo.runtime.console import Console


def assert_same_gradients(task, ours, theirs, folder):
    """Their gradients replace their weights, and are saved and loaded to get our names and layouts."""
    for parameter in theirs.parameters():
        parameter.data = parameter.new_zeros(parameter.shape) if parameter.grad is None else parameter.grad
    theirs.save_pretrained(folder)
    gradients = translate(task, ours, find_source(str(folder), Console(True))).arrays
    largest = max(np.abs(gradient).max() for gradient in gradients.values())
    for name, parameter in ours.named_parameters():
        found = 0 if parameter.grad is None else parameter.grad.numpy()
        np.testing.assert_allclose(found, gradients[name], rtol=1e-4, atol=1e-5 * largest, err_msg=name)
