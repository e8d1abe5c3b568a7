"""Server addresses and API keys from environment variables."""

import os
from ipaddress import ip_address
from urllib.parse import urlsplit

from ghnorth.inputs.digests import compute_digest


def read_env_variable(name: str) -> str:
    """Read a variable without the quotes and spaces that Windows and Docker leave around it."""
    return os.getenv(name, "").strip("\"' \t\r\n")


def is_local(address: str) -> bool:
    """Whether `address` is on this machine, so that requests to it must bypass any proxy."""
    try:
        host = urlsplit(address if "://" in address else f"//{address}").hostname or "localhost"
        if host.rpartition(".")[2] == "localhost":
            return True
        return ip_address(host).is_loopback or ip_address(host).is_unspecified
    except ValueError:
        return False


def compute_address_digest(url: str) -> str:
    """Hash `url` without its credentials, so that a password change keeps the digest."""
    parts = urlsplit(url)
    return compute_digest([parts.hostname, parts.port, parts.path.rstrip("/"), parts.query])
