"""Where the platform's API is, and the keys for it. They come from the environment alone."""
import os
import re
from typing import NamedTuple, Optional
from urllib.parse import urlsplit

from tf_ascend.base.errors import UserError

_NEEDED = ("MODELARTS_ENDPOINT", "MODELARTS_PROJECT_ID", "OBS_ACCESS_KEY_ID", "OBS_SECRET_ACCESS_KEY")
_TOKEN = "OBS_SECURITY_TOKEN"


class Settings(NamedTuple):
    endpoint: str
    project_id: str
    key_id: str
    secret: str
    token: Optional[str]

    def __repr__(self) -> str:
        return f"Settings({self.endpoint!r})"  # Debuggers and test runners print local variables.

    def is_local(self) -> bool:
        return urlsplit(self.endpoint).hostname in ("127.0.0.1", "::1", "localhost")

    def redact(self, text: str) -> str:
        """Returns the text without the keys. The gateway's errors quote them, and so may a job's log."""
        for key in sorted(filter(None, (self.key_id, self.secret, self.token)), key=len, reverse=True):
            text = text.replace(key, "***")
        return text


def read_settings() -> Settings:
    """Returns complete settings, or raises. Given no keys, the SDK would ask the cloud's metadata address for some."""
    values = {name: os.environ.get(name, "").strip() for name in (*_NEEDED, _TOKEN)}
    missing = [name for name in _NEEDED if not values[name]]
    if missing:
        raise UserError(f"ModelArts cannot be reached without {', '.join(missing)}. Set them in the environment; the "
                        "console has the keys and the project's ID under My Credentials (我的凭证).")
    for name, value in values.items():
        if not re.fullmatch(r"[!-~]*", value):  # The HTTP library would quote the value in its error.
            raise UserError(f"{name} holds a space, a line break or a character outside ASCII. Copy it again.")
    endpoint, project_id, key_id, secret, token = values.values()
    settings = Settings(_server(endpoint), project_id, key_id, secret, token or None)
    if settings.endpoint.startswith("http:") and not settings.is_local():
        raise UserError("MODELARTS_ENDPOINT starts with http://, so others could read the requests. Write https://.")
    return settings


def _server(endpoint: str) -> str:
    try:
        url = urlsplit(endpoint if "://" in endpoint else f"https://{endpoint}")
        valid = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        valid = False
    if not valid or "@" in url.netloc or url.path.strip("/"):
        raise UserError("MODELARTS_ENDPOINT is not a server's address. Write it as modelarts.REGION.myhuaweicloud.com.")
    return f"{url.scheme}://{url.netloc}"
