"""The `dpo` suite's data and runs. They need the trl and benchmark extras."""

import os

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # TRL reports each trainer that is made
