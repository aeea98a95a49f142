"""Which cluster a command uses, if any."""

import os

from shortcutbench.errors import InputError

RAY_JOB_VARIABLE = "RAY_JOB_CONFIG_JSON_ENV_VAR"
"""Set for a program that `ray job submit` started, which then uses that cluster."""


def cluster_address(inline: bool, address: str | None) -> str | None:
    if inline and address:
        raise InputError("--inline runs here, and --address on a cluster. Give one of them.")
    return "auto" if not (inline or address) and RAY_JOB_VARIABLE in os.environ else address
