"""The recurrent engine's CPU kernels: float32 arrays in, float32 arrays out.

Importing a module here compiles its kernels, or loads them from numba's cache.
"""
