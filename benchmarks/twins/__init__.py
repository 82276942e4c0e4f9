"""PyTorch reference implementations (twins) for the tests and `zoo benchmark`. A wheel installs them as `zoo.twins`."""
