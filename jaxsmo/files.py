"""Reading a file's bytes or lines, and writing a file atomically."""

import bz2
import contextlib
import gzip
import importlib
import io
import itertools
import lzma
import os
import secrets
import shutil
import sys
import zipfile
import zlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np

from jaxsmo.errors import InputError

PathLike = str | os.PathLike[str]

MAX_BYTES = 2**32
STANDARD_INPUT, STANDARD_OUTPUT = "/dev/stdin", "/dev/stdout"

STANDARD_OUTPUTS = STANDARD_OUTPUT, "/dev/stderr"
CHUNK_SIZE, LINE_BATCH_SIZE = 2**20, 64
ARRAY_MARK = b"\x93NUMPY"
END_OF_DIRECTORY = b"PK\x05\x06"  # a zip record, with the number of entries at its byte 10
SIZE_MESSAGE = f"it holds more than the limit of {MAX_BYTES >> 30} GB"
DECOMPRESSORS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
COMPRESSORS: dict[str, Any] = {".gz": gzip.compress, ".bz2": bz2.compress, ".xz": lzma.compress}
# Any other extension, such as .model or .out, implies no format.
FORMAT_EXTENSIONS = frozenset(
    f".{name}"
    for name in """npz npy onnx libsvm liblinear csv tsv arff json jsonl yaml yml xml html xls xlsx
    xlsm xlsb ods parquet pq feather arrow orc avro h5 hdf5 mat rds pkl pickle joblib skops pt pth
    pb keras safetensors pmml db sqlite zip tar tgz 7z zst lz4 png jpg jpeg svg pdf""".split()  # noqa: SIM905
)


def describe_path(path: PathLike) -> str:
    """How messages name a file."""
    return "standard input" if path == "-" else os.fspath(path)


def read_bytes(path: PathLike) -> bytes:
    """A file's contents, decompressed. "-" is standard input."""
    try:
        is_file = path != "-" and os.path.isfile(path)
        if is_file and os.path.getsize(path) > MAX_BYTES:
            raise OSError(SIZE_MESSAGE)
        with _open_input(path) as stream:
            data = stream.read() if is_file else b"".join(_iterate_chunks(stream))
        for magic, opener in DECOMPRESSORS.items():
            if data.startswith(magic):
                with opener(io.BytesIO(data)) as stream:
                    # Measured first, as a small file can expand to more than memory holds.
                    size = sum(map(len, _iterate_chunks(stream)))
                    stream.seek(0)
                    return stream.read(size)
    except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"cannot read {describe_path(path)}: {reason}") from None
    return data


def read_array_or_bytes(path: PathLike) -> np.ndarray | bytes:
    """A .npy file's array, memory-mapped if it is not compressed; or any other file's contents."""
    source: Any = None
    if path != "-" and os.path.isfile(path):
        with contextlib.suppress(OSError), open(path, "rb") as stream:
            source = path if stream.read(len(ARRAY_MARK)) == ARRAY_MARK else None
    if not source and not (data := read_bytes(path)).startswith(ARRAY_MARK):
        return data
    try:
        return np.asarray(np.load(source or io.BytesIO(data), "r" if source else None))
    except Exception as error:  # a damaged header can raise almost anything
        raise InputError(f"cannot read {describe_path(path)} as a .npy file: {error}") from None


def is_archive(data: bytes) -> bool:
    """Whether the bytes begin as a .npz file does."""
    return data.startswith(b"PK\x03\x04")


class Lines(Sequence[str]):
    """A text's lines, which are split and decoded on demand."""

    def __init__(self, text: str) -> None:
        self._data = text.encode(errors="replace")
        breaks = np.flatnonzero(np.frombuffer(self._data, np.uint8) == ord("\n"))
        self._starts = np.concatenate([[0], breaks + 1, [len(self._data) + 1]])

    def __len__(self) -> int:
        return len(self._starts) - 1

    def __getitem__(self, index: Any) -> Any:
        if not isinstance(index, slice):
            return self[index : index + 1 or None][0]
        lines = range(len(self))[index]
        return str(self.get_bytes(lines.start, lines.stop), "utf-8").split("\n") if lines else []

    def __iter__(self) -> Iterator[str]:
        return self.iterate(0, len(self))

    def iterate(self, start: int, stop: int) -> Iterator[str]:
        """The lines `start:stop`."""
        for first in range(start, stop, LINE_BATCH_SIZE):
            yield from self[first : min(first + LINE_BATCH_SIZE, stop)]

    def get_bytes(self, start: int, stop: int) -> memoryview:
        """The lines `start:stop` in UTF-8, without a copy."""
        return memoryview(self._data)[self._starts[start] : self._starts[stop] - 1]


def decode_lines(data: bytes, name: str, encoding: str | None = None) -> Lines:
    """Text with any line ends, as lines. It is UTF-8, unless an `encoding` is given."""
    try:
        text = io.TextIOWrapper(io.BytesIO(data), encoding or "utf-8").read()
    except LookupError:
        raise InputError(f"--encoding {encoding}: there is no such text encoding") from None
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise InputError(
            f"{name}, line {line}: not {encoding or 'UTF-8'} text; give its --encoding, such as "
            "cp1252, or save the file as UTF-8"
        ) from None
    return Lines(text.removeprefix("\ufeff"))


def import_extra(module: str, name: str, reason: str) -> Any:
    """A module that comes with one of jaxsmo's extras."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError:
        raise InputError(f'{reason}, which needs an extra: pip install "jaxsmo[{name}]"') from None


def check_expanded_size(byte_count: int) -> None:
    """Raise OSError if a compressed file's contents are over the limit."""
    if byte_count > MAX_BYTES:
        raise OSError(SIZE_MESSAGE)


def decode_arrays(data: bytes, name: str) -> dict[str, np.ndarray]:
    """The arrays of a .npz file, which may hold no pickles."""
    try:
        with np.load(io.BytesIO(data), allow_pickle=False) as archive:
            check_expanded_size(sum(entry.file_size for entry in archive.zip.infolist()))
            # Damage to the directory can hide entries, and `zipfile` does not count them.
            end = data.rindex(END_OF_DIRECTORY)
            if int.from_bytes(data[end + 10 : end + 12], "little") != len(set(archive.files)):
                raise zipfile.BadZipFile
            return {key: np.asarray(archive[key]) for key in archive.files}
    except Exception as error:  # a damaged archive can raise almost anything
        is_damaged = isinstance(error, zipfile.BadZipFile | zlib.error)
        reason = "it is cut short or damaged" if is_damaged else error
        raise InputError(f"cannot read {name} as a .npz file: {reason}") from None


def check_output(path: PathLike, others: Iterable[PathLike | None] = ()) -> None:
    """Refuse a path that cannot be written, or that is one of the `others` that a command uses."""
    target = Path(path)
    if target.is_dir():
        raise InputError(f"cannot write {path}: it is a directory")
    if path == "-":
        raise InputError("only predictions can go to standard output; name a file")
    used = (Path(STANDARD_INPUT if other == "-" else other) for other in others if other)
    if any(_is_same_file(target, other) for other in used):
        raise InputError(f"will not write {path}: the command also uses it as an input or output")
    if target.exists() and not os.access(target, os.W_OK):
        raise InputError(f"cannot write {path}: Permission denied")
    if not _is_stream(target):
        with _report_write_errors(path):
            probe = _get_temporary_path(target.resolve())
            probe.touch()
            probe.unlink()


def get_extension(path: PathLike) -> str:
    """A path's extension in lower case, before any that asks for compression."""
    name = Path(os.fspath(path).lower())
    return (name.with_suffix("") if name.suffix in COMPRESSORS else name).suffix


def check_extension(path: PathLike, allowed: Collection[str], content: str) -> None:
    """Refuse a path whose extension names a format other than those `allowed` for the `content`."""
    if (extension := get_extension(path)) in FORMAT_EXTENSIONS and extension not in allowed:
        raise InputError(
            f"cannot write {content} as {path}: {extension} names another format; "
            f"use {' or '.join(allowed)}"
        )


def find_unused_path(path: PathLike) -> str:
    """The path, or if it exists, the first of name-2, name-3, ... that does not."""
    first = Path(path)
    later = (first.with_stem(f"{first.stem}-{number}") for number in itertools.count(2))
    return str(next(name for name in itertools.chain([first], later) if not os.path.lexists(name)))


def would_erase_data(path: PathLike) -> bool:
    """Whether `open_atomic(path)` would discard a non-empty file."""
    return os.path.isfile(path) and os.path.getsize(path) > 0 and not _is_stream(Path(path))


@contextlib.contextmanager
def open_atomic(path: PathLike) -> Iterator[IO[bytes]]:
    """A stream whose contents replace the file only once they are complete.

    They are compressed if the extension says so. A pipe, a device, or a file that the shell has
    opened for the command is appended to instead.
    """
    if compress := COMPRESSORS.get(Path(path).suffix.lower()):
        yield (buffer := io.BytesIO())
        with _open_uncompressed(path) as stream:
            stream.write(compress(buffer.getbuffer()))
    else:
        with _open_uncompressed(path) as stream:
            yield stream


@contextlib.contextmanager
def _open_uncompressed(path: PathLike) -> Iterator[IO[bytes]]:
    with _report_write_errors(path):
        if _is_stream(Path(path)):
            yield (buffer := io.BytesIO())
            with open(path, "ab") as stream:
                stream.write(buffer.getbuffer())
            return
        target = Path(path).resolve()
        temporary = _get_temporary_path(target)
        try:
            with open(temporary, "xb") as stream:
                if target.exists():
                    shutil.copymode(target, temporary)
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)


def _open_input(path: PathLike) -> contextlib.AbstractContextManager[IO[bytes]]:
    return contextlib.nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb")


def _iterate_chunks(stream: IO[bytes]) -> Iterator[bytes]:
    """A stream of unknown length, up to the limit. `read(limit)` would reserve all that memory."""
    size = 0
    while chunk := stream.read(CHUNK_SIZE):
        size += len(chunk)
        if size > MAX_BYTES:
            raise OSError(SIZE_MESSAGE)
        yield chunk


def _is_stream(path: Path) -> bool:
    """Whether a path is a pipe, a device or an open file descriptor."""
    if not path.is_file():
        return path.exists()
    is_descriptor = path.parent.resolve() == Path("/dev/fd").resolve()
    return is_descriptor or any(_is_same_file(path, Path(name)) for name in STANDARD_OUTPUTS)


def _is_same_file(first: Path, second: Path) -> bool:
    """Two names for one terminal or pipe do not count, as writing there erases nothing."""
    if first.exists() and second.exists():
        return first.is_file() and first.samefile(second)
    return first.resolve() == second.resolve()


def _get_temporary_path(target: Path) -> Path:
    return target.with_name(f".jaxsmo-{secrets.token_hex(6)}.part")


@contextlib.contextmanager
def _report_write_errors(path: PathLike) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from None
