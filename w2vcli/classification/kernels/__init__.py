"""Compiled code of the linear classifier. Only `layout` may be imported without Numba."""
