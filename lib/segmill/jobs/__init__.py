"""The jobs. Each is a `Job` value, listed in `registry`."""
