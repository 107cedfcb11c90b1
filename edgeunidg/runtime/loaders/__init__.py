"""From a model and its settings to a backend. Only a model that needs torch imports it."""
