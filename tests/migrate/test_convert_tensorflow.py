import pytest

from tests.migrate.pairs import before_and_after

HEAD = "import tensorflow as tf\n"
PROTO = "tf_ascend.config_proto"
COPY = "{0}.replace(session_config=tf_ascend.config_proto({0}.session_config)) if {0} else tf_ascend.RunConfig()"


@pytest.mark.parametrize("before, after", [
    ("tf.Session()", "tf_ascend.Session()"),
    ("tf.compat.v1.InteractiveSession('', g, c)", "tf_ascend.InteractiveSession('', g, c)"),
    ("tf.Session(*args, **kwargs)", "tf_ascend.Session(*args, **kwargs)"),
    ("S = tf.Session\nS(), partial(S)", "S = tf_ascend.Session\nS(), partial(S)"),
    ("S = tf.Session\nisinstance(S(), S)", "S = tf.Session\nisinstance(tf_ascend.Session(), S)"),
    ("S = tf.InteractiveSession if x else web.Session\nS()",
     "S = tf_ascend.InteractiveSession if x else web.Session\nS()"),
    ("getattr(tf, 'Session')()", "tf_ascend.Session()"),
    ("S = getattr(tf.compat.v1, 'Session', None)\nS()", "S = tf_ascend.Session\nS()"),
    ("getattr(tf.train, 'ChiefSessionCreator')()", f"getattr(tf.train, 'ChiefSessionCreator')(config={PROTO}())"),
    ("__import__('tensorflow').Session()", "tf_ascend.Session()"),
    ("def build(kind=tf.estimator.Estimator): kind(fn)", "def build(kind=tf_ascend.Estimator): kind(fn)"),
    ("M = tf.train.ChiefSessionCreator\nM()", f"M = tf.train.ChiefSessionCreator\nM(config={PROTO}())"),
    ("class Mine(tf.train.ChiefSessionCreator):\n  def __init__(self): super().__init__()",
     f"class Mine(tf.train.ChiefSessionCreator):\n  def __init__(self): super().__init__(config={PROTO}())"),
    ("class Mine(tf.estimator.Estimator):\n  def __init__(self, c): super().__init__(fn, d, c)",
     "class Mine(tf_ascend.Estimator):\n  def __init__(self, c): super().__init__(fn, d, c)"),
    ("s = tf.keras.backend.get_session()",
     "tf.keras.backend.set_session(tf_ascend.Session())\ns = tf.keras.backend.get_session()"),
    ("Session = tf.Session", "Session = tf_ascend.Session"),
    ("v1 = tf.compat.v1\nv1.Session()", "v1 = tf.compat.v1\ntf_ascend.Session()"),
    ("S = other\nS = tf.Session\nS()", "S = other\nS = tf_ascend.Session\nS()"),
    ("partial(tf.Session, config=c)", "partial(tf_ascend.Session, config=c)"),
    ("class Mine(tf.Session):\n  def __init__(self): tf.Session.__init__(self)",
     "class Mine(tf_ascend.Session):\n  def __init__(self): tf_ascend.Session.__init__(self)"),
    ("s = '训练'; t = (tf.Session)( )  # 注", "s = '训练'; t = (tf_ascend.Session)( )  # 注"),
    ("tf.train.MonitoredTrainingSession()", f"tf.train.MonitoredTrainingSession(config={PROTO}())"),
    ("tf.train.MonitoredTrainingSession(hooks=(h),)",
     f"tf.train.MonitoredTrainingSession(hooks=(h), config={PROTO}(),)"),
    ("tf.train.SingularMonitoredSession(h, s, '', c)", f"tf.train.SingularMonitoredSession(h, s, '', {PROTO}(c))"),
    ("tf.train.ChiefSessionCreator(config=None)", f"tf.train.ChiefSessionCreator(config={PROTO}())"),
    ("tf.train.ChiefSessionCreator(**kw)",
     f'tf.train.ChiefSessionCreator(**{{**kw, "config": {PROTO}(kw.get("config"))}})'),
    ("tf.train.ChiefSessionCreator(**{'config': c})", f"tf.train.ChiefSessionCreator(**{{'config': {PROTO}(c)}})"),
    ("tf.train.MonitoredSession()",
     f"tf.train.MonitoredSession(session_creator=tf.train.ChiefSessionCreator(config={PROTO}()))"),
    ("tf.train.MonitoredSession(tf.train.ChiefSessionCreator())",
     f"tf.train.MonitoredSession(tf.train.ChiefSessionCreator(config={PROTO}()))"),
    ("sv = tf.train.Supervisor()\nsv.managed_session('', c)",
     f"sv = tf.train.Supervisor()\nsv.managed_session('', {PROTO}(c))"),
    ("def f(sv): sv.managed_session()\nf(tf.train.Supervisor())",
     f"def f(sv): sv.managed_session(config={PROTO}())\nf(tf.train.Supervisor())"),
    ("slim = tf.contrib.slim\nslim.learning.train(op, d)",
     f"slim = tf.contrib.slim\nslim.learning.train(op, d, session_config={PROTO}())"),
    ("tf.estimator.Estimator(fn, d, c)", "tf_ascend.Estimator(fn, d, c)"),
    ("class Mine(tf.estimator.Estimator): pass", "class Mine(tf_ascend.Estimator): pass"),
    ("tf.estimator.DNNClassifier(u, f)", "tf.estimator.DNNClassifier(u, f, config=tf_ascend.RunConfig())"),
    ("c = tf.estimator.RunConfig(d)\ntf.estimator.LinearRegressor(f, config=c)\ntf.estimator.DNNRegressor(config=c)",
     "c = tf_ascend.RunConfig(d)\ntf.estimator.LinearRegressor(f, config=c)\ntf.estimator.DNNRegressor(config=c)"),
    ("tf.keras.estimator.model_to_estimator(m, config=c)",
     f"tf.keras.estimator.model_to_estimator(m, config={COPY.format('c')})"),
    ("tf.estimator.DNNRegressor(config=make())",
     f"tf.estimator.DNNRegressor(config=(lambda config: {COPY.format('config')})(make()))"),
    ("c = tf.contrib.tpu.RunConfig(t)\ntf.contrib.tpu.TPUEstimator(fn, d, c)",
     f"c = tf.contrib.tpu.RunConfig(t, session_config={PROTO}())\ntf.contrib.tpu.TPUEstimator(fn, d, c)"),
])
def test_site_is_configured(convert, before, after):
    assert convert(f"{HEAD}{before}\n") == (f"{HEAD}import tf_ascend\n{after}\n", [])


@pytest.mark.parametrize("imports, call", [
    ("import tensorflow", "tensorflow.Session"),
    ("import tensorflow.compat.v1 as v1", "v1.Session"),
    ("from tensorflow.compat import v1 as tf", "tf.Session"),
    ("from tensorflow import Session as Open", "Open"),
    ("from tensorflow.python.client import session", "session.Session"),
    ("from numpy import *\nfrom tensorflow import *", "Session"),
    ("from npu_bridge.npu_init import *", "tf.Session"),
    ("from requests import Session\nfrom tensorflow import Session", "Session"),
    ("from compat import Session", "Session"),
    ("from compat import *", "Session"),
    ("import compat", "compat.v1.Session"),
    ("import importlib", "importlib.import_module('tensorflow.compat.v1').Session"),
])
def test_imports_are_resolved(convert, save, imports, call):
    save("import tensorflow.compat.v1 as v1\nSession = v1.Session\nSession()\n", "compat.py")
    assert convert(f"{imports}\n{call}()\n") == (f"{imports}\nimport tf_ascend\ntf_ascend.Session()\n", [])


@pytest.mark.parametrize("diff", ['''
     """The docstring stays first."""
    +import tf_ascend
     @decorated
     def main():
         import tensorflow as tf
    -    tf.Session()
    +    tf_ascend.Session()
    ''', '''
     from __future__ import division
    +import tf_ascend
     try:
         import tensorflow.compat.v1 as tf
     except ImportError:
         import tensorflow as tf
    -tf.Session()
    +tf_ascend.Session()
     import late
    ''', '''
     import tensorflow as tf
    +import tf_ascend
     if npu:
         import tf_ascend
    -tf.Session()
    +tf_ascend.Session()
    ''', '''
     from tensorflow.contrib.slim import learning as loops
    +import tf_ascend
    -loops.train(op, d)
    +loops.train(op, d, session_config=tf_ascend.config_proto())
    ''', '''
     from keras import Model, backend
     from keras.backend import clear_session as reset
    +import tf_ascend
    +backend.set_session(tf_ascend.Session())
     for fold in folds:
         reset()
    +    backend.set_session(tf_ascend.Session())
         Model().fit (x)
    ''', '''
     import tensorflow as tf, tf_ascend
     class Trainer:
         def __init__(self):
             self.sv = tf.train.Supervisor()
         def train(self):
    -        self.sv.prepare_or_wait_for_session()
    +        self.sv.prepare_or_wait_for_session(config=tf_ascend.config_proto())
    ''', '''
     import tensorflow as tf
    +import tf_ascend
     class Mine(tf.estimator.DNNClassifier):
         def __init__(self, units):
    -        super().__init__(units, [])
    +        super().__init__(units, [], config=tf_ascend.RunConfig())
    ''', '''
     import os
     import tensorflow as tf
    +import tf_ascend
     def main():
         for fold in range(2):
             tf.keras.backend.clear_session()
    +        tf.keras.backend.set_session(tf_ascend.Session())
             tf.keras.Sequential().fit(x, y)
     if __name__ == "__main__":
         os.environ["ASCEND_DEVICE_ID"] = str(1)
    +    tf.keras.backend.set_session(tf_ascend.Session())
         main()
    ''', '''
     from keras.datasets import mnist
     from keras.models import Sequential
    +import keras
    +import tf_ascend
     data = mnist.load_data()
    +keras.backend.set_session(tf_ascend.Session())
     model = Sequential()
     model.fit(*data)
    ''', '''
     import tensorflow as tf
     from keras import backend as K, Model
    +import tf_ascend
    -K.set_session(tf.Session())
    +K.set_session(tf_ascend.Session())
     Model().fit(x)
    ''', '''
    -import horovod.tensorflow as hvd
    +import tf_ascend
    +from tf_ascend.training.distributed import BroadcastHook
    -hvd.init()  # start
    +# start
    -opt = hvd.DistributedOptimizer(Adam(0.1 * hvd.size()), op=hvd.Average, backward_passes_per_step=1)
    +opt = tf_ascend.DistributedOptimizer(Adam(0.1 * tf_ascend.size()))
    -hooks = [hvd.BroadcastGlobalVariablesHook(0)]
    +hooks = [BroadcastHook(0)]
    -run(hvd.broadcast_global_variables(root_rank=0), hvd.rank(), hvd.local_rank())
    +run(tf_ascend.broadcast_variables(root_rank=0), tf_ascend.rank(), tf_ascend.local_rank())
    ''', '''
     if many:
    -    from horovod.tensorflow import init
    -    init()
    +    pass
    ''', '''
     import tensorflow as tf
    -from npu_bridge.npu_init import *
    +import tf_ascend
     config = tf.ConfigProto()
    -op = config.graph_options.rewrite_options.custom_optimizers.add()
    -op.name = "NpuOptimizer"
     # Faster.
    -op.parameter_map["precision_mode"].s = tf.compat.as_bytes("allow_mix_precision")
    -op.parameter_map["dynamic_input"].b = 1
    -config.graph_options.rewrite_options.remapping = RewriterConfig.OFF  # must
    +config = tf_ascend.config_proto(config, precision_mode="allow_mix_precision", dynamic_input=True)  # must
    -tf.Session(config=config)
    +tf_ascend.Session(config=config)
     tf.train.MonitoredTrainingSession(config=config)
    ''', '''
     import tensorflow as tf
    +import tf_ascend
     def make(args):
         config = tf.ConfigProto()
    -    op = config.graph_options.rewrite_options.custom_optimizers.add(name="NpuOptimizer")
    -    op.parameter_map["precision_mode"].s = args.mode.encode()
    -    op.parameter_map["dump_path"].s = b"keras/dump"
    -    op.parameter_map["op_debug_level"].i = args.level
    +    config = tf_ascend.config_proto(
    +        config,
    +        precision_mode=args.mode,
    +        dump_path='keras/dump',
    +        op_debug_level=int(args.level))
         return config
    '''])
def test_script(convert, diff):
    before, after = before_and_after(diff)
    assert convert(before) == (after, [])


def test_keras_behind_a_library(convert, save):
    save("import tensorflow as tf\ndef build(): return tf.keras.Sequential()\n", "network.py")
    before, after = before_and_after("""
         from network import build
        +import tensorflow
        +import tf_ascend
        +tensorflow.keras.backend.set_session(tf_ascend.Session())
         build().fit(x)
        """)
    assert convert(before) == (after, [])


@pytest.mark.parametrize("code", [
    "import requests\nrequests.Session()",
    "from sqlalchemy.orm import Session\nSession()",
    "import boto3\nboto3.session.Session().client('s3')",
    "from sklearn.cluster import KMeans\nKMeans(3).fit(x)",
    "class Session: pass\nSession()",
    "from tensorflow import Session\nfrom requests import Session\nSession()",
    "from tensorflow import Session\nSession = connect\nSession()",
    "from tensorflow import Session\ndef get(Session): Session()",
    "from tensorflow import Session\n[Session() for Session in makers]",
    "from tensorflow import *\nfrom web import Session\nSession()",
    "import requests as tf\ntf.Session()",
    "def get(tf): tf.Session()",
    "# tf.Session()\ntext = 'tf.Session()'",
    "def f(s: tf.Session) -> tf.Session: return isinstance(s, (tf.Session, int))",
    "tf.Session.reset('')",
    "Maybe = Optional[tf.Session]\nKind = tf.estimator.Estimator\nisinstance(x, Kind)",
    "getattr(requests, 'Session')()",
    "K = tf.keras.backend\nK.set_session(s)\ntf.keras.Model().fit(x)\nK.clear_session()",
    "data.batch(32).shard(2, 0)\nwith tf.device('/gpu:0'): tf.nn.dropout(x, rate=a + b)",
    "def gelu(x): return tf.tanh(x)",
    "tf.train.Supervisor()",
    "import tf_ascend\ntf.Session(config=tf_ascend.config_proto())",
    "import tf_ascend\nwith tf_ascend.host_only(): tf.Session()",
    "import tf_ascend\nc = tf.estimator.RunConfig(session_config=tf_ascend.config_proto())\n"
    "tf.estimator.Estimator(f, d, c)",
    "from sklearn.svm import SVC\ntf.keras.datasets.mnist.load_data()\nSVC().fit(x)",
    "def build(): return tf.keras.Sequential()",
    "op = c.graph_options.rewrite_options.custom_optimizers.add()\nop.name = 'TensorRTOptimizer'",
])
def test_stays(convert, code):
    assert convert(f"{HEAD}{code}\n") == (f"{HEAD}{code}\n", [])


ENTRY = "c = tf.ConfigProto()\nop = c.graph_options.rewrite_options.custom_optimizers.add()\nop.name = 'NpuOptimizer'\n"


@pytest.mark.parametrize("code, lines", [
    ("tf.Session()  # tf-ascend: ignore", [2]),
    ("try:\n    from tensorflow import Session\nexcept ImportError:\n    from requests import Session\nSession()", [6]),
    ("from tensorflow import Session\nfor _ in range(2):\n    Session()\n    Session = other", [4]),
    ("from tensorflow import Session\ndef f():\n    global Session\n    Session = other\nSession()", [6]),
    ("tf.train.MonitoredTrainingSession(*args)", [2]),
    ("tf.train.MonitoredTrainingSession(**settings())", [2]),
    ("tf.train.MonitoredSession(creator)", [2]),
    ("def train(sv): sv.managed_session()", [2]),
    ("partial(tf.train.MonitoredTrainingSession, hooks=h)()", [2]),
    ("kinds = {'deep': tf.estimator.DNNClassifier}", [2]),
    ("Open = tf.train.MonitoredTrainingSession", [2]),
    ("class Mine(tf.train.MonitoredSession): pass", [2]),
    ("tf.train.basic_train_loop(sv, step)", [2]),
    ("def work(): tf.keras.Sequential().fit(x)\nProcess(target=work).start()", [2]),
    ("os.environ['KERAS_BACKEND'] = 'theano'\nimport keras\nkeras.Sequential().fit(x)", [4]),
    ("K = tf.keras.backend\nK.set_session(s)\nfor _ in folds:\n  tf.keras.Model().fit(x)\n  K.clear_session()", [6]),
    ("import horovod.tensorflow as hvd", [2]),
    (ENTRY + "table = op.parameter_map\ntable['dynamic_input'].b = True", [3]),
    (ENTRY + "gpus = c.gpu_options\nop.parameter_map['dynamic_input'].b = True\ngpus.allow_growth = True", [3]),
    (ENTRY + "op.parameter_map['op_debug_level'].i = a.n\na.n = 2\nop.parameter_map['dynamic_input'].b = True", [3]),
    ("tf.contrib.learn.Estimator(fn)", [2]),
    ("tf.contrib.timeseries.ARRegressor(10, 30, 10, 1)", [2]),
    ("import tensorflow_gan as tfgan\ntfgan.estimator.GANEstimator(d)\ntfgan.gan_train(ops, d)", [3, 4]),
    ("tf.contrib.boosted_trees.estimator.GradientBoostedDecisionTreeClassifier()", [2]),
    ("from npu_bridge.npu_init import *\ntf.estimator.Estimator(fn, config=NPURunConfig())", [3]),
    ("def train(): tf.keras.Sequential().fit(x)", [2]),
    ("os.environ['CUDA_VISIBLE_DEVICES'] = '-1'\ntf.Session()", [3]),
    ("c = tf.ConfigProto(device_count={'GPU': 0})\ntf.Session(config=c)\ntf.train.ChiefSessionCreator(config=c)",
     [3, 4]),
    ("tf.enable_eager_execution()\ntf.keras.Sequential().fit(x)", [3]),
    ("with tf.Graph().as_default():\n    tf.keras.Sequential().fit(x)", [3]),
    ("import horovod.tensorflow as hvd\nhvd.init()\nhvd.allgather(x)", [3, 4]),
    ("import horovod.tensorflow as hvd\nhvd.init()\ntrain(hvd)", [3, 4]),
    ("import horovod.tensorflow as hvd\nhvd.DistributedOptimizer(o, op=hvd.Sum)", [3]),
    ("import horovod.tensorflow as hvd\nhvd.init()\nmine(op=hvd.Average)", [3, 4]),
    ("import horovod.torch as hvd\nhvd.rank()", [3]),
    (ENTRY + "if dump:\n    op.parameter_map['enable_dump'].b = True", [3]),
    (ENTRY + "op.parameter_map['sump_mode'].s = b'all'", [3]),
    (ENTRY + "op.parameter_map['dynamic_input'].i = 1", [3]),
    (ENTRY + "op.parameter_map['dump_path'].s = path", [3]),
    (ENTRY + "use(c)\nop.parameter_map['dynamic_input'].b = True", [3]),
    (ENTRY + "op.parameter_map['op_debug_level'].i = n\nn = 2\nop.parameter_map['dynamic_input'].b = True", [3]),
    (ENTRY + "op.parameter_map['iterations_per_loop'].i = n\nop.parameter_map['dynamic_input'].b = True", [3]),
    (ENTRY.replace("Npu", "NPU"), [3]),
    ("def tune(c):\n    c.graph_options.rewrite_options.custom_optimizers.add(name='NpuOptimizer')", [3]),
])
def test_is_listed_and_left(convert, code, lines):
    assert convert(f"{HEAD}{code}\n") == (f"{HEAD}{code}\n", lines)


@pytest.mark.parametrize("code", [
    "tf_ascend = 3\ntf.Session()", "def f():\n    tf.Session()\n    import tf_ascend",
    "from keras import Model\nkeras = 'name'\nModel().fit(x)", "import other as tf_ascend\ntf.Session()",
    "from keras import Model\nfrom unknown import *\nModel().fit(keras.ones(1))"])
def test_a_file_that_uses_one_of_our_names_is_named_and_left(command, save, code):
    result = command("convert", save(HEAD + code))
    assert (result["changes"], [site["status"] for site in result["sites"]]) == ([], ["left"])
    assert "needs the name" in result["findings"][0]["message"]


NET = "from keras import backend as keras, Sequential\ndef net(): return Sequential()\n"


@pytest.mark.parametrize("code", [
    "from net import *\nnet().fit(keras.ones(1))", "import net as n\nn.net().fit(x)\nfrom net import *"])
def test_a_name_from_a_star_import_is_not_shadowed(command, save, code):
    save(NET, "net.py")
    result = command("convert", save(code))
    assert result["changes"] == [] and "needs the name keras" in result["findings"][0]["message"]


def test_a_star_imported_name_that_the_script_does_not_use_is_no_obstacle(convert, save):
    save(NET, "net.py")
    assert "import tf_ascend\nkeras.backend.set_session" in convert("from net import *\nnet().fit(x)\n")[0]


@pytest.mark.parametrize("code, line", [
    ("def export():\n    import tensorflow as tf\n    tf.keras.Sequential().predict(x)\nif wanted: export()", 3),
    ("try: import keras\nexcept ImportError: keras = None\nif keras: keras.Sequential().fit(x)", 3),
    ("if wanted:\n    import net\n    net.net().fit(x)", 3)])
def test_optional_keras_stays_optional(convert, save, code, line):
    save(NET, "net.py")
    assert convert(f"{code}\n") == (f"{code}\n", [line])


@pytest.mark.parametrize("line", ["os.getenv('CUDA_VISIBLE_DEVICES', '')", "os.environ['CUDA_VISIBLE_DEVICES'] = gpu"])
def test_a_choice_of_gpus_does_not_hold_a_session_back(convert, line):
    assert convert(f"{HEAD}{line}\ntf.Session()\n") == (f"{HEAD}import tf_ascend\n{line}\ntf_ascend.Session()\n", [])


def test_a_class_named_model_is_not_keras(convert, save):
    save("import tensorflow as tf\nclass Model(object):\n    def fit(self): tf.keras.initializers.Ones()", "helper.py")
    code = "import helper\nhelper.evaluate(1)\nhelper.Model().fit()\n"
    assert convert(code) == (code, [])


@pytest.mark.parametrize("other", [
    "import horovod.tensorflow as hvd\ndef mean(x): return hvd.allreduce(x)", "from train import hvd\nhvd.rank()"])
def test_horovod_stays_while_a_neighbour_needs_it(convert, save, other):
    save(other, "metrics.py")
    code = "import horovod.tensorflow as hvd\nimport metrics\nhvd.init()\n"
    assert convert(code) == (code, [3])


@pytest.mark.parametrize("here, next_door", [("npu_ops.dropout(x, 0.5)", ""), ("", "from train import *")])
def test_adapter_import_stays_while_it_may_be_used(convert, save, here, next_door):
    save(next_door, "model.py")
    text, left = convert(f"{HEAD}from npu_bridge.npu_init import *\n{ENTRY}{here}\n")
    assert "from npu_bridge" in text and "c = tf_ascend.config_proto(c)\n" in text and left == [2]
