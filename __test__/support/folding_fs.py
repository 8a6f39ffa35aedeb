"""folding_fs.py FOLDER MOUNTPOINT: shows FOLDER as macOS would, ignoring letter case and Unicode normalisation.

It unmounts itself when its standard input closes.
"""
import builtins
import os
import sys
import threading
import unicodedata

from fusepy import FUSE, Operations

STAT_FIELDS = ("st_atime", "st_ctime", "st_gid", "st_ino", "st_mode", "st_mtime", "st_nlink", "st_size", "st_uid")


def fold(name):
    return unicodedata.normalize("NFD", name).casefold()


def real(path):
    found = sys.argv[1]
    for name in filter(None, path.split("/")):
        listed = os.listdir(found) if os.path.isdir(found) else []
        found = os.path.join(found, next((other for other in listed if fold(other) == fold(name)), name))
    return found


def on_path(call):
    return lambda _self, path, *rest: call(real(path), *rest)


class Folding(Operations):
    chmod = on_path(os.chmod)
    chown = on_path(os.chown)
    mkdir = on_path(os.mkdir)
    open = on_path(os.open)
    rmdir = on_path(os.rmdir)
    unlink = on_path(os.unlink)
    getattr = on_path(lambda path, _file=None: {field: builtins.getattr(os.lstat(path), field) for field in STAT_FIELDS})
    readdir = on_path(lambda path, _file: [".", "..", *os.listdir(path)])
    create = on_path(lambda path, mode: os.open(path, os.O_RDWR | os.O_CREAT, mode))
    truncate = on_path(lambda path, size, _file=None: os.truncate(path, size))

    def init(self, _path):
        print("mounted", flush=True)

    def read(self, _path, size, offset, file):
        return os.pread(file, size, offset)

    def write(self, _path, data, offset, file):
        return os.pwrite(file, data, offset)

    def release(self, _path, file):
        os.close(file)

    def link(self, new, old):
        os.link(real(old), real(new))

    def rename(self, old, new):
        is_respelling = real(old) == real(new)
        os.rename(real(old), os.path.join(real(os.path.dirname(new)), os.path.basename(new)) if is_respelling else real(new))


def unmount_at_end_of_input():
    sys.stdin.read()
    os.execvp("fusermount", ["fusermount", "-u", "-z", sys.argv[2]])


threading.Thread(target=unmount_at_end_of_input, daemon=True).start()
options = {"entry_timeout": 0, "attr_timeout": 0, "negative_timeout": 0, "use_ino": True, "hard_remove": True}
FUSE(Folding(), sys.argv[2], foreground=True, nothreads=True, **options)
