"""Output files. Each is built in a staging folder and appears whole or not at all."""
