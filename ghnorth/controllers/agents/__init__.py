"""Controllers that call a model. Start with `loop.py`."""
