"""Where predictions go: records, video, a window, MQTT and metrics."""
