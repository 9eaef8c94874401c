"""The connection to Ray, and its nodes and resources."""
