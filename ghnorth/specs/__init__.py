"""The inputs of an experiment: the request, `Experiment` and `RunSpec`."""
