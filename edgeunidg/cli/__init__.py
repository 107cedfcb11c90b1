"""The command line: the only place that prints or exits. Commands import torch only once they run."""
