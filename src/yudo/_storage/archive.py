"""One safetensors file whose header holds a JSON document."""

import json
import os
import secrets
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from yudo._errors import DataError
from yudo._numerics.arrays import Array

FilePath: TypeAlias = str | os.PathLike[str]
VERSION = 1
#: Quoted once more, this still fits the 100 MB that safetensors allows a header.
LONGEST_DOCUMENT = 50_000_000


def write_atomically(path: FilePath, content: bytes) -> None:
    """A reader, or a crash, finds either the old file or the whole new one."""
    target = Path(path).expanduser().resolve()
    draft = target.with_name(f".{secrets.token_hex(8)}.part")
    try:
        with draft.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    except OSError as error:
        raise type(error)(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        draft.unlink(missing_ok=True)


def write_archive(path: FilePath, document: Mapping[str, Any], arrays: Mapping[str, Array]) -> None:
    from safetensors.numpy import save

    text, whole = json.dumps(document, allow_nan=False), {k: np.require(v, requirements="C") for k, v in arrays.items()}
    if len(text) > LONGEST_DOCUMENT:
        raise ValueError(f"The labels and names take more than the limit of {LONGEST_DOCUMENT:,} characters to save.")
    header = {"format": "yudo", "version": str(VERSION), "document": text, "sha256": _digest(text, whole)}
    write_atomically(path, save(whole, header))


def read_archive(path: FilePath) -> tuple[dict[str, Any], dict[str, Array]]:
    from safetensors import SafetensorError, safe_open

    name = os.fspath(path)
    # Opening it first gives the usual errors for a missing file or a folder.
    (source := Path(path).expanduser()).open("rb").close()
    try:
        with safe_open(source, "numpy") as file:
            header = file.metadata() or {}
            if header.get("format") != "yudo":
                raise DataError(f"{name} was not saved by yudo.")
            if (version := int(header["version"])) > VERSION:
                raise DataError(f"{name} has format {version}, but this yudo reads up to {VERSION}. Upgrade yudo.")
            arrays = {key: file.get_tensor(key) for key in file.offset_keys()}
        if header["sha256"] != _digest(header["document"], arrays):
            raise ValueError("its checksum does not match")
        return dict(json.loads(header["document"])), arrays
    except DataError:
        raise
    except (SafetensorError, KeyError, ValueError, TypeError, AttributeError, RecursionError) as error:
        raise DataError(f"{name} is damaged, or was not saved by yudo: {error}.") from None


def _digest(text: str, arrays: Mapping[str, Array]) -> str:
    import hashlib

    digest = hashlib.sha256(text.encode())
    for key in sorted(arrays):
        digest.update(f"{key}:{arrays[key].dtype}:{list(arrays[key].shape)}".encode())
        digest.update(arrays[key].tobytes())
    return digest.hexdigest()
