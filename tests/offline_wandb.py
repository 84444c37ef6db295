"""Reads back what W&B's client wrote while offline."""

import json
import struct

from wandb.proto.wandb_internal_pb2 import Record

BLOCK, HEADER = 32768, struct.Struct("<IHB")  # LevelDB's log: checksum, length, kind
WHOLE, LAST = 1, 4


def read_records(path):
    data, records, pending = path.read_bytes(), [], b""
    for start in range(0, len(data), BLOCK):
        block, at = data[start : start + BLOCK], 0 if start else 7  # the file has a header too
        while at + HEADER.size <= len(block):
            _, length, kind = HEADER.unpack_from(block, at)
            at += HEADER.size + length
            pending += block[at - length : at]
            if kind in (WHOLE, LAST):
                records.append(Record.FromString(pending))
                pending = b""
    return records


def values(items):
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}


class OfflineRun:
    """All of a run folder's W&B files, oldest first."""

    def __init__(self, folder):
        files = sorted(folder.glob("wandb/offline-run-*/*.wandb"))
        self.records = [record for file in files for record in read_records(file)]
        self.starts = self.of("run")
        self.config = values(self.starts[0].config.update)
        self.history = [values(row.item) for row in self.of("history")]
        self.summary = values(item for summary in self.of("summary") for item in summary.update)

    def of(self, kind):
        return [getattr(record, kind) for record in self.records if record.HasField(kind)]
