"""Options and session configs."""
from tf_ascend.findings.model import ERROR, NOTE, WARNING, Kind

KINDS = [
    Kind("unknown-option", ERROR, "No release of the adapter reads this key, so it is silently ignored.",
         "Correct the key, or pass a key that is newer than tf_ascend in extra_options."),
    Kind("wrong-option-field", ERROR, "The value is in another field than the adapter reads: it counts as false, 0 "
         "or empty.", "Use the field that the message names, or pass the option as a keyword."),
    Kind("bad-option-value", ERROR, "The adapter or the graph engine refuses this value.",
         "Use one of the values that the message names."),
    Kind("option-conflict", ERROR, "Options that exclude or need each other.",
         "Remove or add the option that the message names."),
    Kind("option-not-in-release", ERROR, "The target CANN release does not read this key.",
         "Remove the option, or set TF_ASCEND_CANN to the release that the job will run on."),
    Kind("deprecated-option", NOTE, "The vendor's manual deprecates this key in the target CANN release.",
         "Remove the option."),
    Kind("option-file-missing", WARNING, "An option names a file that is not there. The graph engine then fails.",
         "Correct the path, and see that the file travels with the job."),
    Kind("unknown-release", WARNING, "The CANN release is not known, so keys that may be newer are passed on.",
         "Check such keys against the manual of that release. If it was not found, name it in TF_ASCEND_CANN."),
    Kind("process-option-dropped", ERROR, "A process-wide option differs from that of a session that is still open; "
         "the adapter keeps the first.", "Give both sessions the same value, or close the first one."),
    Kind("bad-environment", ERROR, "An environment variable has a value on which the adapter aborts.",
         "Correct or unset the variable."),
    Kind("misspelt-optimizer", ERROR, "The custom optimizer is not named exactly NpuOptimizer, so all work stays on "
         "the CPU.", "Name it NpuOptimizer, or use tf_ascend.Session."),
    Kind("remapping-on", WARNING, "Remapping fuses layers into ops that the device lacks.",
         "Set rewrite_options.remapping to OFF, or use tf_ascend.Session."),
    Kind("run-config-ignored", ERROR, "A stock Estimator ignores an NPURunConfig's options and trains on the CPU.",
         "Use tf_ascend.RunConfig, which works in any Estimator, or NPUEstimator."),
    Kind("session-on-cpu", ERROR, "Training stays on the CPU, because the session does not offload.",
         "Use tf_ascend.Session or RunConfig, or start the script with `tf-ascend run`; wrap a session that is meant "
         "for the CPU in tf_ascend.host_only()."),
    Kind("option-settled", NOTE, "An option left at \"auto\" was switched on, because the graph needs it.",
         "Nothing to do. Set the option to choose for yourself."),
]
