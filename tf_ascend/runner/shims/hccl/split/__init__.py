"""How gradients are bundled for all-reduce."""
