"""Temporary folders for helpers that have no fixture at hand."""

import atexit
import shutil
import tempfile
from pathlib import Path


def scratch_folder():
    """It goes when the tests end, since it holds keys and logins."""
    folder = tempfile.mkdtemp(prefix="capo-test-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)
