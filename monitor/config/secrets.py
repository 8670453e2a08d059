"""Sections that hold secrets, and reading those. No error quotes a value, or a path that may be one."""

import re
from pathlib import Path
from typing import Annotated, NoReturn, Self
from urllib.parse import urlsplit

from pydantic import Field, SecretStr, ValidationError, model_validator

from monitor.config.base import Section
from monitor.errors import InputError

MAX_FILE_BYTES = 1 << 20
Secret = Annotated[SecretStr, Field(min_length=1)]
SecretFile = Annotated[
    Path | None, Field(description="A file that holds the value, in place of the key itself.")
]


def refuse(key: str, cause: str) -> NoReturn:
    """From a section's validator, blame one of its keys and not the whole section."""
    raise ValidationError.from_exception_data(
        "config",
        [{"type": "value_error", "loc": (key,), "input": None, "ctx": {"error": ValueError(cause)}}],
        hide_input=True,
    )


def http_url(text: str) -> str:
    try:
        url = urlsplit(text)
        sound = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        sound = False
    if not sound or "@" in url.netloc or not re.fullmatch(r"[!-~]+", text):
        raise ValueError("expected an http or https URL, with no user name or password in it")
    return text


class WithFiles(Section):
    """A section in which `x_file` may stand in for `x`."""

    def has(self, key: str) -> bool:
        return bool(getattr(self, key, None) or getattr(self, f"{key}_file", None))

    @model_validator(mode="after")
    def _one_source_each(self) -> Self:
        for key in type(self).model_fields:
            if getattr(self, key) and getattr(self, f"{key}_file", None):
                refuse(f"{key}_file", f"set either this or `{key}`, which may come from the environment")
        return self


def revealed(secret: SecretStr, name: str) -> str:
    """A config that was loaded from a JSON dump has only masks."""
    if secret.get_secret_value() == str(SecretStr("any")):
        raise InputError(
            f"{name}: this is the mask that a dump puts in a secret's place; set the secret again"
        )
    return secret.get_secret_value()


def read(section: WithFiles, prefix: str, key: str) -> str:
    """The value of `key`, or the content of `key_file` less its final line break."""
    name = f"{prefix}.{key}"
    if secret := getattr(section, key):
        return revealed(secret, name)
    path = getattr(section, f"{key}_file")
    if not path:
        variable = "MONITOR_" + name.upper().replace(".", "__")
        raise InputError(f"{name}: set it, or `{key}_file`, or {variable}")
    try:
        with path.open("rb") as file:
            content: bytes = file.read(MAX_FILE_BYTES + 1)
        text = content.decode("utf-8-sig").rstrip("\r\n")
    except OSError as error:
        raise InputError(f"{name}_file: cannot read the file: {error.strerror}") from None
    except ValueError:
        raise InputError(f"{name}_file: not a text file; convert JKS, PKCS #12 or DER to PEM") from None
    if not text or len(content) > MAX_FILE_BYTES:
        raise InputError(f"{name}_file: the file is {'over 1 MiB' if text else 'empty'}")
    return text


def key_in_use(section: WithFiles, prefix: str, key: str) -> str:
    """The full name of `key` or of `key_file`, for a message."""
    return f"{prefix}.{key}" if getattr(section, key) else f"{prefix}.{key}_file"
