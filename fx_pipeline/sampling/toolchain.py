"""Finds CmdStan, or installs conda-forge's build and compiler into the user's cache."""

import asyncio
import getpass
import logging
import os
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import platformdirs
from filelock import FileLock

from fx_pipeline.errors import ToolchainError

CMDSTAN_VERSION = "2.39"
EXE = ".exe" if os.name == "nt" else ""
_COMPILERS = ("*-conda-linux-gnu-g++", "*-apple-darwin*-clang++", "*-w64-mingw32-g++.exe")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Toolchain:
    """A CmdStan folder and, when it is ours, the conda prefix that holds its compiler."""

    cmdstan: Path
    prefix: Path | None = None

    @property
    def version(self) -> str:
        """CmdStan's version, as its makefile states it."""
        found = re.search(r"CMDSTAN_VERSION := (\S+)", (self.cmdstan / "makefile").read_text())
        return found[1] if found else "unknown"

    @property
    def folders(self) -> list[Path]:
        """Where the prefix keeps its programs."""
        names = ("bin", "Library/bin", "Library/usr/bin")  # On Windows, make needs the last.
        return [self.prefix / name for name in names] if self.prefix else []

    @property
    def compiler(self) -> str:
        """The C++ compiler. Without CXX, make would silently take the system's."""
        ours = [path for at in self.folders for name in _COMPILERS for path in at.glob(name)]
        return ours[0].as_posix() if ours else os.environ.get("CXX", "c++")

    def activate(self) -> None:
        """Point this process, and so cmdstanpy, at the toolchain."""
        path = [*map(str, self.folders), *os.environ.get("PATH", "").split(os.pathsep)]
        os.environ["PATH"] = os.pathsep.join(dict.fromkeys(path))
        os.environ["CMDSTAN"] = str(self.cmdstan)
        if self.prefix:  # On Windows cmdstanpy would call mingw32-make, which conda lacks.
            os.environ.setdefault("MAKE", "make")

    def try_compiler(self) -> None:
        """Build a tiny program, which needs the system's headers and libraries as Stan's do."""
        with tempfile.TemporaryDirectory() as folder:
            (source := Path(folder) / "trial.cpp").write_text("#include <cmath>\nint main() {}\n")
            command = [*self.compiler.split(), str(source), "-o", str(source.with_suffix(EXE))]
            try:
                subprocess.run(
                    command, capture_output=True, check=True, text=True, errors="replace"
                )
            except (OSError, subprocess.CalledProcessError) as error:
                said = str(getattr(error, "stderr", None) or error).strip().splitlines()[0]
                cure = (
                    "Install Apple's Command Line Tools: xcode-select --install"
                    if sys.platform == "darwin"
                    else "Set CXX to one that works, or unset CMDSTAN to have one installed."
                )
                raise ToolchainError(f"{self.compiler} cannot compile: {said}. {cure}") from None


def cache_folder() -> Path:
    """The per-user cache. Make cannot work below a path with a space, so that one moves."""
    folder = Path(os.environ.get("FX_PIPELINE_CACHE") or platformdirs.user_cache_dir("fx-pipeline"))
    if " " not in str(folder.resolve()):
        return folder.resolve()
    lasting = os.environ.get("PROGRAMDATA", "/var/tmp")
    parent = Path(lasting if os.path.isdir(lasting) else tempfile.gettempdir())
    owner = os.getuid() if hasattr(os, "getuid") else getpass.getuser().replace(" ", "_")
    folder = parent.resolve() / f"fx-pipeline-{owner}"
    folder.mkdir(mode=0o700, exist_ok=True)
    if hasattr(os, "getuid") and folder.lstat().st_uid != owner:
        raise ToolchainError(
            f"{folder} belongs to another user. Set FX_PIPELINE_CACHE to a folder of your own "
            "whose path has no space."
        )
    return folder


def _managed() -> Toolchain:
    prefix = cache_folder() / f"cmdstan-{CMDSTAN_VERSION}"
    return Toolchain(prefix / ("Library/bin" if os.name == "nt" else "bin") / "cmdstan", prefix)


def _receipt(toolchain: Toolchain) -> Path:
    """Written last, so an interrupted install is never taken for a whole one."""
    return toolchain.cmdstan.parent / ".installed"


def find() -> Toolchain | None:
    """The toolchain that CMDSTAN names, or ours if it is installed."""
    managed = _managed()
    named = Path(os.environ.get("CMDSTAN") or managed.cmdstan).resolve()
    if named == managed.cmdstan:
        whole = _receipt(managed).exists() and (named / "bin" / f"stanc{EXE}").exists()
        return managed if whole else None
    if not (named / "makefile").exists() or not (named / "bin" / f"stanc{EXE}").exists():
        raise ToolchainError(
            f"CMDSTAN is set to {named}, which is not a built CmdStan (it needs a makefile and "
            "bin/stanc). Correct it, or unset it and CmdStan will be installed for you."
        )
    in_conda = [at for at in list(named.parents)[:3] if (at / "conda-meta").is_dir()]
    return Toolchain(named, in_conda[0] if in_conda else None)


def ensure() -> Toolchain:
    """The toolchain, installed first if need be."""
    if found := find():
        return found
    managed = _managed()
    assert managed.prefix
    try:
        managed.prefix.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{managed.prefix}.lock"):
            if not find():
                log.info("Installing CmdStan and a compiler (210 MB) into %s", managed.prefix)
                shutil.rmtree(managed.prefix, ignore_errors=True)
                asyncio.run(_install(managed.prefix))
                _receipt(managed).touch()
    except Exception as error:  # rattler's errors share no base class
        raise ToolchainError(
            f"Could not install CmdStan from conda-forge into {managed.prefix}: {error}\n"
            "Check the network and that 1.5 GB is free, then run again; or set CMDSTAN to your "
            "own installation, or FX_PIPELINE_CACHE to another folder."
        ) from error
    return managed


async def _install(prefix: Path) -> None:
    import rattler

    downloads = prefix.parent / "downloads"
    records = await rattler.solve(
        ["conda-forge"],
        [f"cmdstan={CMDSTAN_VERSION}"],
        gateway=rattler.Gateway(cache_dir=downloads / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(
        records, prefix, cache_dir=downloads / "packages", show_progress=sys.stderr.isatty()
    )
    shutil.rmtree(downloads, ignore_errors=True)
