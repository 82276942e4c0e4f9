"""The models in PyTorch: oracles for the tests, and rivals for `zoo benchmark`. A wheel holds them as `zoo.twins`."""
