"""None of these ops can be rehearsed. The module is here for the star import of `npu_init`."""
