"""The stream loop, and the device and frozen reference that it runs on."""
