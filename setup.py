"""Lists the packages; all other metadata is in pyproject.toml."""

from setuptools import find_packages, setup

setup(
    packages=[
        *find_packages(include=["readers*", "zoo*"]),
        "zoo.configs",
        "zoo.configs.small",
        "zoo.suites",
        "zoo.twins",
    ]
)
