"""What a run will do on the adapter, and all that can be said against it."""
