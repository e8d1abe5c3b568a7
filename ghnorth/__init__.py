"""GH-North: compare agents and scripts that irrigate a simulated greenhouse."""

import lazy_loader

__version__ = "0.3.0"
# For ghnorth's processes. At the default of 700, garbage collection takes up to 20 % of a run.
GC_THRESHOLD = 20_000

# `__init__.pyi` lists the exports. Each is imported when first used, so commands start quickly.
__getattr__, _, __all__ = lazy_loader.attach_stub(__name__, __file__)
__all__.remove("GreenhouseEnv")  # so that `import *` and `help` work without the gym extra


def __dir__() -> list[str]:
    return __all__
