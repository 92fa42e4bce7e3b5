"""The Processing algorithms, one to a module."""
