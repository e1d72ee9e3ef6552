"""Data-parallel training: each replica trains a round from the same weights, and their changes are merged in order.

`rounds` is the driver; `merging` and `kernels` are its arithmetic. A replica is a thread (`threads`) or a Ray actor
(`worker`, driven by `cluster` over a `connection`).
"""
