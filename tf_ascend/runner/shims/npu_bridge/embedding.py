"""The embedding service needs a cluster of servers. The name is here for the star import of `npu_init`."""
