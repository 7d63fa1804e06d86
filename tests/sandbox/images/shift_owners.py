"""shift_owners.py FOLDER...: gives each file to the id that its owner has in a guest's user namespace."""

import os
import stat
import sys
from pathlib import Path

from labcloud.guests.places import ROOT_ID

for folder in map(Path, sys.argv[1:]):
    for path in (folder, *folder.rglob("*")):
        seen = path.lstat()
        if seen.st_uid < ROOT_ID:  # a hard link is met twice
            os.lchown(path, seen.st_uid + ROOT_ID, seen.st_gid + ROOT_ID)
            if not path.is_symlink():
                path.chmod(stat.S_IMODE(seen.st_mode))  # chown drops the setuid bit
