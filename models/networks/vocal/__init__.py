"""A whole-song model whose classes and boundaries also follow the voice."""
