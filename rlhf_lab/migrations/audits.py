"""An audit's folder of format 2, whose checks go by row numbers and so by the data as it was."""

from pathlib import Path
from typing import Any

from rlhf_lab.core.errors import LabError


def checks_by_row(folder: Path, record: dict[str, Any], data: str) -> tuple[list[Path], list[Path]]:
    """Its reviews' logs, and its tables in the order in which that format read them.

    A question's number there is its row, plus a multiple of the number of rows.
    """
    logs = sorted(folder.glob(f"review-{str(record.get('fingerprint'))[:8]}-*.sqlite"))
    tables = [
        path for name in ("all_checks.csv", "to_check.csv") if (path := folder / name).is_file()
    ]
    if record.get("fingerprint") != data and (logs or tables):
        raise LabError(
            f"The checks in {folder} are from release 0.2, and go by the rows of other data than "
            "this. Audit that data into the folder once more, and from then on they follow their "
            "items. If it is gone, only lines that hold their texts can be placed: give those "
            "to another folder."
        )
    return logs, sorted(tables, key=lambda path: path.stat().st_mtime_ns)
