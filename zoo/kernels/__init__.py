"""Optimised kernels: faster ways to compute what Paddle's own operators do, chosen by device.

Models call `ops` and `fusion`, and use stock layers. Outside `tuned`, and in static mode, they run on Paddle as it is.
"""

from zoo.kernels import fusion, ops
from zoo.kernels.layers import tuned
from zoo.kernels.selftest import obstacle
from zoo.runtime import layout

__all__ = ["fusion", "layout", "obstacle", "ops", "tuned"]
