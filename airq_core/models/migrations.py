"""Convert fit archives of earlier formats, so that no model needs to know those formats.

Users also keep archives as files, which no database migration reaches, so `load_model` applies this to every archive.
Like the database migrations, this module imports no live code.
"""

import io
import json

import numpy as np


def migrate_archive_parts(parts: dict[str, bytes]) -> dict[str, bytes]:
    """Return an archive's files, by name, in the current format. Nested archives are converted when they are loaded.

    Format 0001 recorded no cold start, so its fits never serve as warm starts. Its `ghmm-forest` also lacked the
    out-of-sample forecasts that only a warm start reads.
    """
    manifest = json.loads(parts["manifest.json"])
    if "cold_start" in manifest:
        return parts
    migrated_parts = parts | {"manifest.json": json.dumps(manifest | {"cold_start": None}).encode()}
    if manifest["model"] == "ghmm-forest":
        arrays = np.load(io.BytesIO(parts["weights.npz"]), allow_pickle=False)
        buffer = io.BytesIO()
        np.savez(buffer, allow_pickle=False, unseen=np.empty(0), **arrays)
        migrated_parts["weights.npz"] = buffer.getvalue()
    return migrated_parts
