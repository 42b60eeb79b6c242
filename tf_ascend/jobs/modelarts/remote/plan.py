"""What a job will be, worked out and checked before anything is uploaded or billed."""
import hashlib
import json
import re
import shlex
from pathlib import Path
from typing import Any, Dict, NamedTuple, Optional, Sequence

from tf_ascend.base.errors import UserError
from tf_ascend.base.files import read_bytes, walk
from tf_ascend.jobs.modelarts import flags
from tf_ascend.jobs.modelarts.pack import keys
from tf_ascend.jobs.modelarts.pack.folder import BOOT_FILE, check_limits, digest_of, packed_digests
from tf_ascend.jobs.modelarts.remote.client import Client, Flavor
from tf_ascend.storage import addresses
from tf_ascend.storage.folder import endpoint_folder
from tf_ascend.storage.stores import remote_store
from tf_ascend.target import find_target
from tf_ascend.target.engines import engine_for

_HOME = "tf_ascend_jobs"  # In the output's bucket. It holds each job's code and the platform's log.
_LAUNCHER = "Ascend-Powered-Engine"  # It starts the boot file once per card, in a custom image too.


class Order(NamedTuple):
    """What the user asked for."""

    folder: Path
    data_url: Optional[str]
    train_url: str
    hours: int
    cards: Optional[int]
    flavor: Optional[str]
    engine: Optional[str]
    image: Optional[str]
    name: Optional[str]
    arguments: Sequence[str]


class Plan(NamedTuple):
    name: str
    folder: Path
    code_url: str
    log_url: str
    data_url: Optional[str]
    train_url: str
    resumes: bool  # The output holds files already, and the job starts from them.
    engine: Dict[str, Any]
    flavor: Flavor
    hours: int
    parameters: Dict[str, str]

    def request(self) -> Dict[str, Any]:
        """Returns the body of the request that creates the job."""
        # The API has no Predownload, so train_url is no output: the boot file restores and uploads it by itself.
        parameters = {"train_url": self.train_url, **self.parameters}
        algorithm = {"code_dir": _as_path(self.code_url), "boot_file": _as_path(self.code_url) + BOOT_FILE,
                     "engine": self.engine,
                     "parameters": [{"name": name, "value": value} for name, value in parameters.items()]}
        if self.data_url:
            algorithm["inputs"] = [{"name": "data_url", "remote": {"obs": {"obs_url": _as_path(self.data_url)}}}]
        spec = {"resource": {"flavor_id": self.flavor.id, "node_count": 1},
                "log_export_path": {"obs_url": _as_path(self.log_url)},
                "auto_stop": {"time_unit": "HOURS", "duration": self.hours}}
        return {"kind": "job", "metadata": {"name": self.name}, "algorithm": algorithm, "spec": spec}


def make_plan(client: Client, order: Order) -> Plan:
    """Returns the job for an order, or raises UserError if it could not work. It changes nothing."""
    _check_order(client, order)
    parameters, code = _parameters(order.arguments), _code_digest(order)
    train_url = addresses.join(_address("train_url", order.train_url), "")
    data_url = _data(order.data_url) if order.data_url else None
    resumes = _check_output(train_url, data_url)
    engine, flavor = _engine(client, order), _flavor(client, order)
    # The same command gives the same name, so typing it again after a timeout finds the first job.
    mark = _digest([code, data_url, train_url, engine, flavor.id, order.hours, parameters])
    stem = re.sub(r"[^A-Za-z0-9_]+", "-", order.folder.resolve().name).strip("-")[:50] or "job"
    name = order.name or f"{stem}-{mark}"
    home = f"obs://{addresses.split(train_url)[0]}/{_HOME}/{name}"
    # Other code goes to another folder, so that no stale file joins it.
    return Plan(name, order.folder, f"{home}/code-{code}/", f"{home}/log/", data_url, train_url, resumes, engine,
                flavor, order.hours, parameters)


def _check_order(client: Client, order: Order) -> None:
    typed = " ".join(map(str, [*order[:-1], *order.arguments]))
    if client.settings.redact(typed) != typed:
        raise UserError("the command holds one of your keys, and the console would show it. Leave it out.")
    if order.hours < 1:
        raise UserError(f"--hours={order.hours} is no limit that the platform takes. Give 1 or more.")
    if order.name is not None and not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", order.name):
        raise UserError(f"--name={order.name} is no job's name. Use 1 to 64 ASCII letters, digits, _ and -.")
    if endpoint_folder() and not client.settings.is_local():
        raise UserError("OBS_ENDPOINT names a folder on this machine, which the platform cannot read. Set it to "
                        "obs.REGION.myhuaweicloud.com.")


def _parameters(words: Sequence[str]) -> Dict[str, str]:
    parameters = {}
    for flag in flags.group(words):
        named = re.fullmatch(r"--([^=]+)=(.+)", "=".join(flag.words), re.DOTALL)
        if not (flag.name and named and len(flag.words) == (1 if "=" in flag.words[0] else 2)):
            raise UserError(f"the platform passes only --name=value, so it cannot pass `{' '.join(flag.words)}`. "
                            "Write it in that form, or give it to `pack` after --.")
        if flag.name in ("data_url", "train_url"):
            raise UserError(f"--{flag.name} is a flag of `submit` itself. Put it before --.")
        if named[1] in parameters:
            raise UserError(f"the platform passes --{named[1]} once only. Give it once, or to `pack` after --.")
        parameters[named[1]] = named[2]
    return parameters


def _code_digest(order: Order) -> str:
    """Returns a short digest of the code folder, once it is known to be fit for upload."""
    folder = order.folder
    if not (folder / BOOT_FILE).is_file():
        raise UserError(f"{folder} has no boot file {BOOT_FILE}. Write one with `tf-ascend modelarts pack`.")
    reads_data = re.search(rb"boot_script\(.*data_(flags|dirs)=", read_bytes(folder / BOOT_FILE, limit_mb=16))
    if reads_data and not order.data_url:
        raise UserError(f"{folder} was packed to read data, so it would fail without --data_url. Give one.")
    tree = walk(folder, follow_outside=False)
    if tree.skipped:
        raise UserError(f"in {folder}, {tree.skipped[0]}. Remove it, or put a copy in its place.")
    files = {entry.name: Path(entry.path) for entry in tree.files}
    check_limits({name: path.stat().st_size for name, path in files.items()})
    digests, packed = {name: digest_of(path) for name, path in files.items()}, packed_digests(folder)
    for name, path in files.items():
        addresses.check_key(name)
        if digests[name] != packed.get(name) and (keys.is_key_name(name) or keys.find_key(path)):
            raise UserError(f"{path} seems to hold a key, and `pack` did not write it so. Remove it, or put it in the "
                            "project and pack it with --include.")
    return _digest(digests)


def _address(name: str, given: str) -> str:
    url = addresses.parse(given)
    if addresses.is_remote(url):
        addresses.check_key(url)
        return "obs://" + "/".join(addresses.split(url))
    if addresses.looks_like_console_path(url):
        fix = addresses.console_hint(url)
    elif name == "data_url":
        fix = f"Upload it first: tf-ascend copy {shlex.quote(given)} obs://BUCKET/data/"
    else:
        fix = "Write obs://bucket/path."
    raise UserError(f"--{name}={given} is not in OBS, so the job cannot reach it. {fix}")


def _data(given: str) -> str:
    url = _address("data_url", given)
    store = remote_store(url)
    if store.stat(url):
        return url
    if not store.scan(url, recursive=False):
        raise UserError(f"there is no data at {url}. Check the path, or upload the data with `tf-ascend copy`.")
    return addresses.join(url, "")


def _check_output(train_url: str, data_url: Optional[str]) -> bool:
    """Returns whether the output holds anything."""
    if addresses.split(train_url)[1] in ("", f"{_HOME}/") or (data_url or "").startswith(train_url):
        raise UserError(f"--train_url={train_url} would hold the job's code or data too. Name a folder of its own.")
    store = remote_store(train_url)
    if store.stat(train_url.rstrip("/")):
        raise UserError(f"--train_url={train_url} is a file. Name a folder.")
    return bool(store.scan(train_url, recursive=False))


def _engine(client: Client, order: Order) -> Dict[str, Any]:
    if order.image:  # With the platform's MoXing, through which the boot file reaches OBS.
        return {"engine_name": _LAUNCHER, "engine_version": "", "image_url": order.image, "install_sys_packages": True}
    wanted, offered = order.engine or engine_for(find_target()), client.engines()
    if wanted is None or wanted not in offered:
        cause = f"this region has no engine {wanted}" if wanted else f"no preset engine has {find_target().describe()}"
        others = [version for version, name in offered.items() if name == _LAUNCHER and "tensorflow" in version.lower()]
        raise UserError(f"{cause}. Name a custom image with --image" + (
            f", or one of these with --engine, and try the job with its TF_ASCEND_CANN: {', '.join(others)}"
            if others else "."))
    return {"engine_name": offered[wanted], "engine_version": wanted}


def _flavor(client: Client, order: Order) -> Flavor:
    offered, cards = client.flavors(), order.cards if order.flavor or order.cards is not None else 1
    fitting = [each for each in offered if order.flavor in (None, each.id) and cards in (None, each.cards)]
    if len(fitting) == 1:
        return fitting[0]
    if not offered:
        raise UserError("this region offers no flavor with NPUs. Set MODELARTS_ENDPOINT to one that does.")
    wanted = [f"the ID {order.flavor}"] * bool(order.flavor) + [f"{cards} card(s)"] * (cards is not None)
    choices = [f"{each.id} ({each.name}, {each.cards} card(s))" for each in fitting or offered]
    raise UserError(f"{'more than one' if fitting else 'no'} Ascend flavor has {' and '.join(wanted)}. "
                    f"Name one with --flavor: {', '.join(choices)}")


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:10]


def _as_path(url: str) -> str:
    """Returns the address as the API writes it: /bucket/key."""
    return "/" + url.partition("://")[2]
