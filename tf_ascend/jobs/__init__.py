"""Training runs, several cards and ModelArts."""
LOSSES_VARIABLE = "TF_ASCEND_LOSSES"  # Names the file to which `run` adds the loss of each step.
