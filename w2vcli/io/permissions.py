"""Carry a file's access permissions over to the file that replaces it."""

import os
import stat
from contextlib import suppress
from pathlib import Path

_ACL_ATTRIBUTE = "system.posix_acl_access"


def copy_permissions(source: Path, target: Path, mode: int | None = None) -> None:
    """Give `target` the owner, group and ACL of `source`, and `mode` (default: that of `source`).

    If the group cannot be kept, the new group gets no more access than other users had. File systems without
    permissions, such as FAT, are left as they are.
    """
    status = source.stat()
    mode = stat.S_IMODE(status.st_mode) if mode is None else mode
    for owner in status.st_uid, -1:  # only root may change the owner
        with suppress(AttributeError, OSError):
            os.chown(target, owner, status.st_gid)
            break
    if target.stat().st_gid != status.st_gid:
        mode &= ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3
    with suppress(AttributeError, OSError):  # with an ACL, the mode's group bits are its mask
        os.setxattr(target, _ACL_ATTRIBUTE, os.getxattr(source, _ACL_ATTRIBUTE))
    with suppress(OSError):
        target.chmod(mode)
