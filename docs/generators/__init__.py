"""Each module writes the generated part of one or two reference pages."""
