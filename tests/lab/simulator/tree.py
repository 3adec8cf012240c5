"""Writes the files of one root quickly."""

import contextlib
import functools
import os
import posixpath

# The nodes of a profile have the same links, and working them out is slow.
_relative = functools.cache(posixpath.relpath)


class Tree:
    """`shared` is None, or a dict that the trees of one cluster use to hard-link equal read-only attributes."""

    def __init__(self, root, shared):
        self.root = str(root)
        self._shared = shared
        self._folders = {""}
        os.makedirs(root)

    def folder(self, path):
        if path not in self._folders:
            self.folder(path.rpartition("/")[0])
            os.mkdir(self.root + path)
            self._folders.add(path)

    def file(self, path, content, mode=0o644):
        self.folder(path.rpartition("/")[0])
        descriptor = os.open(self.root + path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
        try:
            os.write(descriptor, content.encode() if isinstance(content, str) else content)
        finally:
            os.close(descriptor)

    def constant(self, path, content, mode=0o644):
        """A file that nobody writes in place."""
        if self._shared is not None:
            self.folder(path.rpartition("/")[0])
            # A first copy is also needed when the last one has as many links as the file system allows.
            with contextlib.suppress(KeyError, OSError):
                os.link(self._shared[content, mode], self.root + path)
                return
            self._shared[content, mode] = self.root + path
        self.file(path, content, mode)

    def attributes(self, folder, **values):
        for name, value in values.items():
            if value is not None:
                self.constant(f"{folder}/{name}", f"{value}\n")

    def link(self, path, target):
        """A relative link to the absolute `target`, so that it resolves inside the root."""
        folder = path.rpartition("/")[0]
        self.folder(folder)
        os.symlink(_relative(target, folder), self.root + path)
