"""Decompressing a batch, up to a limit. kafka-python's own functions have none, and need a library each."""

import struct
from collections.abc import Iterator

import cramjam
from xxhash import xxh32_intdigest

GZIP, SNAPPY, LZ4, ZSTD = 1, 2, 3, 4
_XERIAL_MAGIC, _XERIAL_HEADER_BYTES = b"\x82SNAPPY\x00", 16
_LZ4_HAS_SIZE = 0x08


def decompress(codec: int, body: bytes, max_bytes: int) -> bytes:
    """Raises `ValueError`, or `cramjam.DecompressionError`."""
    if codec not in _CODECS:
        raise ValueError(f"its compression type, {codec}, is unknown")
    is_xerial = codec == SNAPPY and body.startswith(_XERIAL_MAGIC)
    parts = []
    room = max_bytes
    try:
        for block in _xerial_blocks(body) if is_xerial else [body]:
            parts.append(_CODECS[codec](block, max_output_size=room))
            room -= len(parts[-1])
    except cramjam.OutputLimitExceededError:
        raise ValueError(
            f"it decompresses to more than {max_bytes >> 20} MiB; make the producer's batches smaller"
        ) from None
    return b"".join(parts)


def with_lz4_checksum_mended(frame: bytes) -> bytes:
    """Message format 0 took the header's checksum over the wrong bytes."""
    at = 14 if frame[4] & _LZ4_HAS_SIZE else 6
    checksum = xxh32_intdigest(frame[4:at]) >> 8 & 0xFF
    return frame[:at] + bytes([checksum]) + frame[at + 1 :]


def _xerial_blocks(body: bytes) -> Iterator[bytes]:
    """Java's producer puts each block after its length."""
    at = _XERIAL_HEADER_BYTES
    while at < len(body):
        (size,) = struct.unpack_from(">I", body, at)
        yield body[at + 4 : at + 4 + size]
        at += 4 + size


_CODECS = {
    GZIP: cramjam.gzip.decompress,
    SNAPPY: cramjam.snappy.decompress_raw,
    LZ4: cramjam.lz4.decompress,
    ZSTD: cramjam.zstd.decompress,
}
