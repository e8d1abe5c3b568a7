"""Executing and replaying episodes, in this process or on a pool."""
