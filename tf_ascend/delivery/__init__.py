"""`tf-ascend port`: from a user's script to a verdict, launchers and a packed job.

`study`, `choice`, `parts` and `packages.imported` work inside the script's process. The rest never loads TensorFlow.
"""
STUDY_VARIABLE = "TF_ASCEND_STUDY"  # Names the folder in which a process that trains leaves its study.
COPY = "copy/project"  # In that folder. The script may write beside it, with a path such as ../output.
