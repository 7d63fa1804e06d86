"""Stands in for get-pip.py: copies the pip that `run` put beside this file into the running environment."""

import shutil
import sysconfig
from pathlib import Path

if __name__ == "__main__":
    for directory in Path(__file__).with_name("pip").glob("pip*"):
        shutil.copytree(directory, Path(sysconfig.get_path("purelib"), directory.name))
