"""Where frames come from: cameras, videos, stills and arrays."""
