import pytest

HEAD = "import torch\n"
DEVICE = "tf_ascend.torch.device"
KIND = f"{DEVICE}().type"
ACCELERATOR = f'{KIND}.replace("cpu", "cuda")'
FLAG = "p.add_argument('--local-rank', type=int, default=0)\nargs = p.parse_args()\n"
BACKEND = f'{{"npu": "hccl", "cuda": "nccl", "cpu": "gloo"}}[{KIND}]'


@pytest.mark.parametrize("before, after", [
    ("x.cuda().mm(y.cuda())", f"x.to({DEVICE}()).mm(y.to({DEVICE}()))"),
    ("x.cuda(non_blocking=True)", f"x.to({DEVICE}(), non_blocking=True)"),
    ("x.cuda(gpu, True)", f"x.to({DEVICE}(gpu), non_blocking=True)"),
    ("x.cuda(device=gpu)", f"x.to(device={DEVICE}(gpu))"),
    ("where = 'cuda' if torch.cuda.is_available() else 'cpu'", f"where = {KIND}"),
    ("d = torch.device('cuda:0' if torch.cuda.is_available() else 'cpu')", f"d = {DEVICE}(0)"),
    ("d = torch.device('cuda' if fast else 'cpu')", f"d = torch.device({KIND} if fast else 'cpu')"),
    ("d = torch.device('cuda', rank)", f"d = torch.device({KIND}, rank)"),
    ("rank = torch.distributed.get_rank()\nx.to(rank)", f"rank = torch.distributed.get_rank()\nx.to({DEVICE}(rank))"),
    (f"{FLAG}x.to(device=args.local_rank)", f"{FLAG}x.to(device={DEVICE}(args.local_rank))"),
    ("def f(n: int): x.to(n)", f"def f(n: int): x.to({DEVICE}(n))"),
    ("def f(n): x.to(n)\ntorch.multiprocessing.spawn(f)",
     f"def f(n): x.to({DEVICE}(n))\ntorch.multiprocessing.spawn(f)"),
    ("card = int(text) % cards\nx.to(card)", f"card = int(text) % cards\nx.to({DEVICE}(card))"),
    ("torch.ones(1, device=0), torch.device(1)", f"torch.ones(1, device={DEVICE}(0)), torch.device({DEVICE}(1))"),
    ("x.cuda(torch.cuda.current_device())",
     f'x.to({DEVICE}(getattr(torch, {KIND}).current_device() if {KIND} != "cpu" else 0))'),
    ("torch.nn.parallel.DistributedDataParallel(m, None, 'cuda:%d' % n)",
     f'torch.nn.parallel.DistributedDataParallel(m, None, {DEVICE}(n) if {KIND} != "cpu" else None)'),
    ("ok = f(x.to('cuda')) > 0", f"ok = f(x.to({DEVICE}())) > 0"),
    ("x.to('cuda:1')", f"x.to({DEVICE}(1))"),
    ("x.to(f'cuda:{rank}')", f"x.to({DEVICE}(rank))"),
    ("there = 'cuda'\ntorch.zeros(1, device=there)", f"there = {KIND}\ntorch.zeros(1, device=there)"),
    ("fast = wanted and torch.cuda.is_available()", f'fast = wanted and {KIND} != "cpu"'),
    ("slow = not torch.cuda.is_available()", f'slow = not ({KIND} != "cpu")'),
    ('print(f"{torch.cuda.is_available()}")', f"print(f\"{{({KIND} != 'cpu')}}\")"),
    ("torch.cuda.manual_seed_all(1)", f"getattr(torch, {ACCELERATOR}).manual_seed_all(1)"),
    ("torch.cuda.synchronize()", f'if {KIND} != "cpu": getattr(torch, {KIND}).synchronize()'),
    ("n = torch.cuda.current_device()", f'n = getattr(torch, {KIND}).current_device() if {KIND} != "cpu" else 0'),
    ("s = torch.cuda.amp.GradScaler(enabled=e)", f"s = getattr(torch, {ACCELERATOR}).amp.GradScaler(enabled=e)"),
    ("torch.autocast(device_type='cuda')", f"torch.autocast(device_type={ACCELERATOR})"),
    ("torch.distributed.init_process_group('nccl')", f"torch.distributed.init_process_group({BACKEND})"),
    ("torch.distributed.init_process_group('NCCL')", f"torch.distributed.init_process_group({BACKEND})"),
    ("start(torch.distributed.Backend.NCCL)", f"start({BACKEND})"),
    ("torch.nn.parallel.DistributedDataParallel(m, [gpu], output_device=torch.cuda.device_count())",
     f'torch.nn.parallel.DistributedDataParallel(m, [gpu] if {KIND} != "cpu" else None, '
     f'output_device=getattr(torch, {ACCELERATOR}).device_count() if {KIND} != "cpu" else None)'),
    ("os.environ['CUDA_VISIBLE_DEVICES'] = '2,3'\nx.cuda()",
     f"os.environ['ASCEND_RT_VISIBLE_DEVICES'] = os.environ['CUDA_VISIBLE_DEVICES'] = '2,3'\nx.to({DEVICE}())"),
])
def test_is_ported(convert, before, after):
    assert convert(f"{HEAD}{before}\n") == (f"{HEAD}import tf_ascend\n{after}\n", [])


@pytest.mark.parametrize("code, before, after", [
    ("device = wanted or @\nx.to(device)", "'cuda'", KIND),
    ("d = settings.get('device', @)\nprint(d, torch.device(d))", "'cuda'", KIND),
    ("p.add_argument('-d', '--where', default=@)\na, _ = p.parse_known_args()\nx.to(a.where)", "'cuda'", KIND),
    ("p.add_argument('--d', default=@)\ndef main(o): x.to(o.d)\nmain(p.parse_args())", "'cuda'", KIND),
    ("def f(where=@): x.to(where)", "'cuda'", KIND),
    ("def pick(): return @\nx.to(pick())", "'cuda'", KIND),
    ("c = {'d': @, 'e': 1}\nx.to(c['d']), other(c['e'])", "'cuda'", KIND),
    ("class A:\n  def __init__(self, d): self.d = d\n  def f(self): x.to(self.d)\nA(@)", "'cuda'", KIND),
    ("first = @\nx.to(first)", "'cuda:%d' % rank", f"str({DEVICE}(rank))"),
    ("def train(m, d): m.to(d)\ntrain(model, @)", "'cuda:1'", f"str({DEVICE}(1))"),
    ("p.add_argument('--dist-backend', default=@)\nargs = p.parse_args()\n"
     "torch.distributed.init_process_group(backend=args.dist_backend)", "'nccl'", BACKEND),
])
def test_a_string_is_ported_if_it_reaches_torch(convert, code, before, after):
    before, after = code.replace("@", before), code.replace("@", after)
    assert convert(f"{HEAD}{before}\n") == (f"{HEAD}import tf_ascend\n{after}\n", [])


@pytest.mark.parametrize("code, lines", [
    # A role is not guessed from a name.
    ("def run(rank): return torch.device(rank)", [2]),
    ("x.to(args.local_rank), x.to(queue.get_rank())", [2]),
    ("p.add_argument('--gpu', default='cpu')\nargs = p.parse_args()\nx.to(args.gpu)", [4]),
    ("options = {'device': 'cuda'}\nf(device='cuda')", [2, 3]),
    ("device = 'cuda:0'", [2]),
    ("import xgboost\nd = 'cuda'\nx.to(d), xgboost.XGBClassifier(device=d)", [3]),
    ("import xgboost\nc = {'device': 'cuda'}\nx.to(c['device']), xgboost.train(c)", [3]),
    ("import whisper\nwhisper.load(device='cuda' if torch.cuda.is_available() else 'cpu')", [3]),
    ("d = 'cuda'\nx.to(d), sizes[d]", [2]),
    ("import deepspeed\ndeepspeed.start(backend='nccl')", [3]),
    ("torch.save('cuda', f)", [2]),
    # Not every cuda() is a tensor's.
    ("torch.load(f, map_location=lambda s, place: s.cuda(0))", [2]),
    ("def move(s, place): return s.cuda()\ntorch.load(f, move)", [2]),
    ("s = x.untyped_storage()\ns.cuda()", [3]),
    ("import paddle\nx.cuda()", [3]),
    # An idiom is ported whole or not at all.
    ("if torch.cuda.is_available():\n    torch.cuda.get_device_properties(0)", [2, 3]),
    ("ok = a and torch.cuda.is_available()\nT = torch.cuda.FloatTensor if ok else None", [2, 3]),
    ("def f():\n    if not torch.cuda.is_available(): return\n    torch.cuda.Event()", [3, 4]),
    ("def f(): torch.cuda.Stream()\nif torch.cuda.device_count() > 0: f()", [2, 3]),
    ("def has(): return torch.cuda.is_available()\nhas() and torch.cuda.Stream()", [2, 3]),
    ("torch.cuda.is_available() and torch.cuda.Stream()", [2]),
    ("if torch.cuda.is_available():\n    x.cuda()  # tf-ascend: ignore", [2, 3]),
    ("import torch.distributed as dist\nb = 'nccl' if dist.is_nccl_available() else 'gloo'\n"
     "dist.init_process_group(b)", [3]),
    ("if torch.version.cuda: fast()", [2]),
    ("os.environ['CUDA_VISIBLE_DEVICES'] = ''\nd = 'cuda' if torch.cuda.is_available() else 'cpu'", [2, 3]),
    ("os.environ['CUDA_VISIBLE_DEVICES'] = args.gpu\nx.cuda()", [2, 3]),
    ("os.environ.setdefault('CUDA_VISIBLE_DEVICES', '3')\nx.cuda()", [2, 3]),
    ("os.environ['CUDA_VISIBLE_DEVICES'] = '3,1'\nx.cuda()", [2, 3]),
    ("torch.cuda.is_available = lambda: False\nx.cuda()", [3]),
])
def test_a_doubtful_site_is_listed_with_all_that_depends_on_it(convert, code, lines):
    assert convert(f"{HEAD}{code}\n") == (f"{HEAD}{code}\n", lines)


def test_a_guard_is_ported_beside_cuda_calls_that_it_does_not_guard(convert):
    text, left = convert(f"{HEAD}if torch.cuda.is_available(): x.cuda()\ntorch.cuda.Stream()\n")
    assert f'if {KIND} != "cpu": x.to(' in text and left == [3]


@pytest.mark.parametrize("other, code", [
    ("import torch\ndef show(): torch.cuda.memory_summary()", "if torch.cuda.is_available(): other.show()"),
    ("import os\nos.environ['CUDA_VISIBLE_DEVICES'] = '-1'", "x.cuda()"),
    ("class Batch:\n    def cuda(self): pass", "batch.cuda()")])
def test_the_other_half_may_be_in_another_module(convert, save, other, code):
    save(other, "other.py")
    assert convert(f"import torch, other\n{code}\n") == (f"import torch, other\n{code}\n", [2])


@pytest.mark.parametrize("fix", ["  # tf-ascend: ignore", "\nos.environ['ASCEND_RT_VISIBLE_DEVICES'] = gpu"])
def test_each_fix_for_a_choice_of_cards_works(convert, fix):
    text, left = convert(f"{HEAD}os.environ['CUDA_VISIBLE_DEVICES'] = gpu{fix}\nx.cuda()\n")
    assert f"x.to({DEVICE}())" in text and left == []


@pytest.mark.parametrize("code, lines", [
    ("try: import torch\nexcept ImportError: torch = None\nd = 'cuda'\ndef f(): x.to(d)", [3]),
    ("def f():\n    from torch.cuda import empty_cache\n    empty_cache()", [3])])
def test_optional_torch_stays_optional(convert, code, lines):
    assert convert(f"{code}\n") == (f"{code}\n", lines)


def test_check_reports_the_calls_that_are_left(convert, check):
    code = f"{HEAD}x.cuda()\ntorch.cuda.empty_cache()\ntorch.cuda.Stream()\nx.type('torch.cuda.FloatTensor')\n"
    assert [line for line, *_ in check(code)] == [2, 3, 4, 5]
    assert check(convert(code)[0]) == [(line, "torch-cuda-call", "warning") for line in (5, 6)]
    assert check(f"from torch_npu.contrib import transfer_to_npu\n{code}") == []
    assert check(f"{HEAD}s = torch.npu.Stream() if d.type == 'npu' else torch.cuda.Stream()") == []


def test_from_import(convert):
    head = "from torch.cuda.amp import autocast\n"
    assert convert(f"{head}with autocast(): pass\n")[0] == (
        f"{head}import torch\nimport tf_ascend\nwith getattr(torch, {ACCELERATOR}).amp.autocast(): pass\n")


@pytest.mark.parametrize("code", [
    "torch.load('run_cuda/model.pt')",
    "print('cuda')",
    "results = {'cuda': 1}",
    "x.to(torch.int), x.to(int), x.to(device), x.to(a % b), timings['cuda'], hasattr(x, 'cuda')",
    "kinds = ['cuda', 'npu']",
    "print('nccl')",
    "if args.cuda: x.to('cpu')",
    "p.add_argument('--no-cuda', help='disables cuda')",
    "print(torch.version.cuda)",
    "torch.backends.cudnn.benchmark = True",
    "def step(scaler: torch.cuda.amp.GradScaler): pass",
    "import numba\nnumba.cuda.synchronize()",
    "isinstance(model, torch.nn.DataParallel)",
    "if d.type in ('cuda', 'npu'): pass",
])
def test_stays(convert, code):
    assert convert(f"{HEAD}{code}\n") == (f"{HEAD}{code}\n", [])


@pytest.mark.parametrize("code", [
    "torch.nn.DataParallel(model)", "x.double()", "d.type == 'cuda'", "x.is_cuda", "torch.cuda.FloatTensor(3)",
    "torch.cuda.Stream()", "x.cuda(*args)", "@torch.cuda.amp.autocast()\ndef forward(): pass",
    "torch.set_default_tensor_type('torch.cuda.FloatTensor')", "train(model, 'cuda')",
    "torch.load(f, map_location={'cuda:1': 'cpu'})", "torch.Tensor.cuda(x)", "map(torch.Tensor.cuda, batch)",
    "x.to(args.gpu)", "x.device == torch.device('cuda:0')", "for d in ['cuda', 'cpu']: pass", "net.build('cuda')",
    "getattr(x, 'cuda')()", "backend == 'nccl'", "start('cpu:gloo,cuda:nccl')", "import apex; apex.amp.initialize(m)",
])
def test_is_listed_and_left(convert, code):
    assert convert(f"{HEAD}{code}\n") == (f"{HEAD}{code}\n", [2])


def test_torch_script_is_left(convert):
    code = f"{HEAD}@torch.jit.script\ndef move(x): return x.cuda()\n"
    assert convert(code) == (code, [3])


def test_cuda_of_another_library_is_left(convert):
    assert convert("import paddle\nx.cuda()\n") == ("import paddle\nx.cuda()\n", [2])


def test_torch_may_come_through_torchvision(convert):
    head = "import torchvision\n"
    assert convert(f"{head}x.cuda()\n") == (f"{head}import tf_ascend\nx.to({DEVICE}())\n", [])


def test_a_module_that_serves_a_torch_script_is_ported(convert, save):
    save("import torch, train", "main.py")
    assert convert("x.to('cuda')\n") == (f"import tf_ascend\nx.to({DEVICE}())\n", [])
