import importlib
import inspect
import json

import pytest
import tensorflow

import tf_ascend
from tests.shims.support import last_entry
from tf_ascend.device import rank_table

pytestmark = pytest.mark.rehearsal_only

NAMES = """DumpConfig DynamicInputConfig ExponentialUpdateLossScaleManager FixedLossScaleManager
    KerasDistributeOptimizer NPUBroadcastGlobalVariablesCallback NPUBroadcastGlobalVariablesHook NPUCheckpointSaverHook
    NPUDistributedOptimizer NPUEstimator NPUEstimatorSpec NPULossScaleOptimizer NPUOptimizer NPUOutputTensorHook
    NPURunConfig NpuEmptyHook ProfilingConfig RewriterConfig close_session config_pb2 create_group destroy_group
    experimental_options get_group_rank_from_world_rank get_local_rank_id get_local_rank_size get_npu_local_rank_id
    get_npu_rank_id get_npu_rank_size get_rank_id get_rank_size get_world_rank_from_group_rank hccl_ops init_resource
    keras_to_npu npu_allreduce npu_callbacks_append npu_clear_session npu_config_proto npu_distributed_optimizer_wrapper
    npu_graph_options npu_hooks_append npu_keras_optimizer npu_ops npu_optimizer_options npu_rnn npu_run_config_init
    npu_scope npu_strategy npu_tf_optimizer npu_unary_ops os rewriter_config_pb2 session session_run_hook
    set_keras_session_npu_config set_split_strategy_by_idx set_split_strategy_by_size shutdown_resource tf
    util"""
STAR = set(NAMES.split())
LATER = {"MemoryConfig", "SetIterationsVarHook", "TellMeStepOrLossHook", "backend", "get_npu_local_rank_size",
         "npu_embedding", "npu_plugin"}
TODAY = LATER - {"npu_embedding"} | {"npu_cpu_ops", "profiler", "scoped_graph_manager"}


@pytest.mark.parametrize("cann, expected", [("5.0.3", STAR), ("7.0.0", STAR | LATER), ("9.0.0", STAR | TODAY)])
def test_the_star_import_brings_the_vendors_names_and_no_others(serve, cann, expected):
    serve(cann=cann)
    names = {"session": "mine", "tf": tensorflow.compat.v1}
    exec("from npu_bridge.npu_init import *", names)
    assert set(names) - {"__builtins__"} == expected
    assert names["session"].Session is names["tf"].Session is tensorflow.compat.v1.Session
    assert names["tf"].__name__ == "tensorflow" or tensorflow.__version__.startswith("2.")


@pytest.mark.parametrize("statement, error, name", [
    ("import npu_bridge.tbe.npu_cube_ops", ImportError, "npu_bridge.tbe"),
    ("from npu_bridge import tf_adapter", ImportError, "npu_bridge.tf_adapter"),
    ("from npu_bridge.npu_init import MemoryConfig", ImportError, "npu_init.MemoryConfig"),
    ("from hccl.manage.api import other", ImportError, "hccl.manage.api.other"),
    ("import moxing.tensorflow", ImportError, "moxing.tensorflow"),
    ("from moxing.framework import cloud_utils", ImportError, "moxing.framework.cloud_utils"),
    ("npu_ops.LARS", AttributeError, "npu_ops.LARS"),
    ("npu_unary_ops.dynamic_rnn", AttributeError, "dynamic_rnn"),
])
def test_what_is_lacking_says_so(serve, statement, error, name):
    with pytest.raises(error, match=f"shim lacks .*{name}"):
        exec(statement, dict(vars(serve())))


@pytest.mark.parametrize("cann, count, at_20", [
    ("5.0.3", 54, "auto_tune_mode"), ("7.0.0", 76, "dump_config"), ("9.0.0", 88, "dump_config")])
def test_the_run_config_takes_the_arguments_of_its_release(serve, cann, count, at_20):
    names = list(inspect.signature(serve(cann=cann).NPURunConfig).parameters)
    assert names[:3] == ["iterations_per_loop", "profiling_config", "model_dir"]
    assert (len(names), names[20]) == (count, at_20)


@pytest.mark.parametrize("arguments, error", [
    ({"customize_dtypes": "later"}, TypeError), ({"protocol": "grpc"}, TypeError), ({"use_off_line": True}, TypeError),
    ({"iterations_per_loop": 2.0}, TypeError), ({"iterations_per_loop": 0}, ValueError),
    ({"mix_compile_mode": 1}, ValueError), ({"mix_compile_mode": True, "iterations_per_loop": 2}, ValueError),
    ({"graph_run_mode": 2}, ValueError), ({"dump_config": {}}, ValueError),
])
def test_the_run_config_refuses_what_the_vendors_does(serve, arguments, error):
    with pytest.raises(error, match=next(iter(arguments))):
        serve().NPURunConfig(**arguments)


def test_the_run_config_only_stores_values(serve):
    npu = serve()
    config = npu.NPURunConfig(5, precision_mode="nonsense").replace(model_dir="here")
    assert isinstance(config, npu.NPURunConfig) and config.session_config is None
    assert (config.iterations_per_loop, config.save_checkpoints_steps, config.save_summary_steps) == (5, 100, 0)


def test_option_objects_reach_the_entry(serve):
    npu = serve(cann="7.0.0")
    config = npu.NPURunConfig(
        model_dir="here", graph_memory_max_size=64, profiling_config=npu.ProfilingConfig(True, "{}"),
        dump_config=npu.DumpConfig(True, "dump"), dynamic_input_config=npu.DynamicInputConfig("x:-1", "1;2", 1),
        memory_config=npu.MemoryConfig(atomic_clean_policy=1))
    entry = last_entry(npu.NPUEstimator(lambda features: None, config=config).config.session_config)
    assert [entry[key].s for key in ("graph_memory_max_size", "dump_path", "dynamic_dims")] == [b"64", b"dump", b"1;2"]
    assert entry["profiling_mode"].b and entry["enable_data_pre_proc"].b and entry["atomic_clean_policy"].i == 1
    assert not {"tf_ascend_auto", "precision_mode", "dynamic_input"} & set(entry)


def test_ranks_and_groups_on_two_servers(serve, tmp_path):
    devices = [rank_table.Device(rank, f"10.0.0.{rank // 2}", rank % 2, f"10.1.0.{rank}") for rank in range(4)]
    (tmp_path / "ranks.json").write_text(json.dumps(rank_table.RankTable("1.0", devices).to_json()))
    api = serve(module="hccl.manage.api", RANK_SIZE="4", RANK_ID="3", RANK_TABLE_FILE="ranks.json")
    sess, _ = importlib.import_module("npu_bridge.npu_init").init_resource()
    assert (api.get_rank_id(), api.get_rank_size(), api.get_local_rank_id(), api.get_local_rank_size()) == (3, 4, 1, 2)
    api.create_group("odd", 2, [1, 3])
    assert (api.get_rank_id("odd"), api.get_local_rank_size("odd"), api.get_world_rank_from_group_rank("odd", 0)) == (
        1, 1, 1)
    api.destroy_group("odd")
    with pytest.raises(ValueError, match="no group 'odd'"):
        api.get_rank_size("odd")


def test_the_names_of_cann_9(serve, graph):
    npu = serve(cann="9.0.0", TF_ASCEND_CHIP="A2", INF_NAN_MODE_ENABLE="1")
    assert npu.npu_plugin.is_inf_nan_enabled()
    npu.npu_plugin.set_device_sat_mode(0)
    assert not npu.npu_plugin.is_inf_nan_enabled()
    config = npu.NPURunConfig(model_dir="here", compile_dynamic_mode=True, precision_mode_v2="origin")
    config = npu.NPUEstimator(lambda features: None, config=config).config.session_config
    assert last_entry(config)["compile_dynamic_mode"].b and last_entry(config)["hcom_parallel"].b
    with npu.npu_scope.disable_autofuse():
        total = npu.tf.constant(1.0) + 2
    npu.util.keep_tensors_dtypes(graph, [total.name])
    assert total.op.get_attr("_keep_dtype") == 1
    manager = npu.scoped_graph_manager.ScopedGraphManager()
    with npu.profiler.Profiler(level="L1"), manager, npu.tf.Session(config=config) as sess:
        assert sess.run(total) == 3
    assert not tf_ascend.report()["findings"]


def test_the_star_import_of_tensorflow_2(serve):
    npu = serve(cann="9.0.0", module="npu_device.compat.v1.npu_init")
    from npu_device.compat.v1.estimator.npu import npu_dynamic_rnn
    from npu_device.compat.v1.estimator.npu.npu_config import NPURunConfig
    assert npu.NPURunConfig is NPURunConfig and npu_dynamic_rnn.DynamicRNN and npu.tf.__name__ == "tensorflow"
    with pytest.raises(AttributeError, match="shim lacks .*NPULossScaleOptimizer"):
        npu.NPULossScaleOptimizer  # noqa: B018
