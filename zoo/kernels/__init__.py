"""Fast paths: quicker ways to compute what Paddle's own operators do, chosen by device.

Models call `ops` and use stock layers. Outside `tuned`, and in static mode, they run on Paddle as it is.
"""

from zoo.kernels import ops
from zoo.kernels.layers import tuned
from zoo.kernels.onednn import free_routines
from zoo.kernels.selftest import obstacle

__all__ = ["free_routines", "obstacle", "ops", "tuned"]
