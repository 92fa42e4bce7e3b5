"""Training. Importing this package loads no torch."""
