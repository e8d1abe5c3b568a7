"""Disables `copy.copy`, `copy.deepcopy` and `pickle` for objects that hold simulation state."""

from typing import NoReturn, SupportsIndex


class NonCopyable:
    """A copy would share the original's event callbacks, and detach the soil's NumPy views."""

    def __reduce_ex__(self, protocol: SupportsIndex) -> NoReturn:
        raise TypeError(
            f"{type(self).__name__} cannot be copied or pickled, because it holds a running "
            "simulation. To reproduce its state, start a new run with the same scenario and seed, "
            "and repeat the actions."
        )
