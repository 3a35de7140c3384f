"""A container runtime in a page: `launcher.py SPEC_FILE ERROR_FD` runs a command as PID 1 in a root of its own.

It passes SIGTERM on and exits as the command does. ERROR_FD closes once the command runs, or says why it cannot.
"""

import ctypes
import json
import os
import signal
import stat
import sys

NEW_NAMESPACES = 0x20000 | 0x4000000 | 0x20000000  # mount, host name, process ids
READ_ONLY, REMOUNT, BIND, RECURSIVE, PRIVATE = 1, 32, 4096, 16384, 1 << 18
DEVICES = {"null": 3, "zero": 5, "full": 7, "random": 8, "urandom": 9}
LINKS = {"fd": "", "stdin": "/0", "stdout": "/1", "stderr": "/2"}
libc = ctypes.CDLL(None, use_errno=True)


def call(function, *arguments):
    if function(*(each.encode() if isinstance(each, str) else each for each in arguments)):
        raise OSError(ctypes.get_errno(), f"{function.__name__}{arguments}: {os.strerror(ctypes.get_errno())}")


def die_with_parent():
    call(libc.prctl, 1, int(signal.SIGKILL))


def mount_new(kind, target, options=None):
    os.makedirs(target, exist_ok=True)
    call(libc.mount, kind, target, kind, 0, options)


def bind(source, target):
    if not os.path.exists(target):
        os.makedirs(os.path.dirname(target), exist_ok=True)
        (os.mkdir if os.path.isdir(source) else os.mknod)(target)
    call(libc.mount, source, target, None, BIND, None)


def seal(target):
    call(libc.mount, None, target, None, REMOUNT | BIND | READ_ONLY, None)


def add_device(path, kind, number, mode):
    os.makedirs(os.path.dirname(path), exist_ok=True)
    os.mknod(path, kind, number)
    os.chmod(path, mode)


def build_root(spec):
    root = spec["root"]
    call(libc.mount, None, "/", None, RECURSIVE | PRIVATE, None)
    mount_new("tmpfs", root, "mode=755")
    for folder in ("/tmp", "/var/tmp"):
        os.makedirs(root + folder)
        os.chmod(root + folder, 0o1777)
    mount_new("proc", root + "/proc")
    mount_new("tmpfs", root + "/dev", "mode=755")
    mount_new("tmpfs", root + "/dev/shm", "mode=1777")
    for name, minor in DEVICES.items():
        add_device(f"{root}/dev/{name}", stat.S_IFCHR, os.makedev(1, minor), 0o666)
    for name, descriptor in LINKS.items():
        os.symlink(f"/proc/self/fd{descriptor}", f"{root}/dev/{name}")
    # Outer paths go first, or a volume at /tmp would hide the environment of a checkout that lies there.
    parts = [(target, "image", source, True) for target, source in spec["image"].items()]
    parts += [(target, "volume", source, read_only) for target, source, read_only in spec["mounts"]]
    for target, kind, source, read_only in sorted(parts):
        if kind == "image":
            bind(source, root + target)
            seal(root + target)  # at once, so that no mount point is ever made in the host's folders
        elif stat.S_ISBLK((found := os.stat(source)).st_mode):
            add_device(root + target, stat.S_IFBLK, found.st_rdev, 0o440 if read_only else 0o660)
            os.chown(root + target, spec["user"], spec["groups"][0])
        else:
            bind(source, root + target)
    for target, _, read_only in spec["mounts"]:
        if read_only and not stat.S_ISBLK(os.stat(root + target).st_mode):
            seal(root + target)
    os.makedirs(root + spec["cwd"], exist_ok=True)
    if spec["read_only"]:
        seal(root)


def become(spec):
    os.umask(0o022)
    build_root(spec)
    call(libc.sethostname, spec["hostname"], len(spec["hostname"]))
    os.chroot(spec["root"])
    os.chdir(spec["cwd"])
    os.setgroups(spec["groups"])
    os.setgid(spec["groups"][0])
    os.setuid(spec["user"])
    die_with_parent()  # a change of user clears it
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(spec["command"][0], spec["command"], spec["env"])
    except OSError as error:
        raise OSError(f'exec: "{spec["command"][0]}": {error.strerror}') from None


def main(spec_file, errors):
    die_with_parent()
    os.set_inheritable(errors, False)
    with open(spec_file) as file:
        spec = json.load(file)
    call(libc.unshare, NEW_NAMESPACES)
    if not (child := os.fork()):
        try:
            become(spec)
        except Exception as error:
            os.write(errors, str(error).encode())
        os._exit(128)
    signal.signal(signal.SIGTERM, lambda *_: os.kill(child, signal.SIGTERM))
    signal.signal(signal.SIGUSR1, lambda *_: os.kill(child, signal.SIGKILL))
    os.close(errors)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    os._exit(code if code >= 0 else 128 - code)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
