"""Compiles each Stan program once per source, flags and CPU."""

import logging
import os
import platform
import re
import shutil
import subprocess
import tempfile
import threading
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from filelock import FileLock

from fx_pipeline.digest import digest
from fx_pipeline.errors import CodeError, SettingsError, ToolchainError
from fx_pipeline.sampling import toolchain
from fx_pipeline.user_code.sources import stan_text

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries stan/ inside the package; a checkout has it beside the package.
SOURCES = next(at for at in (_PACKAGE / "stan", _PACKAGE.parent / "stan") if at.is_dir())

log = logging.getLogger(__name__)
_installing = threading.Lock()


@dataclass(frozen=True)
class Program:
    """A compiled Stan program."""

    name: str
    source_hash: str
    cmdstan_version: str
    flags: str
    path: Path


@dataclass(frozen=True)
class Source:
    """A Stan program's text with its includes in place, which is all that a worker needs."""

    name: str
    text: str
    is_users: bool = True

    def __str__(self) -> str:
        return self.name

    @classmethod
    def read(cls, path: Path) -> Source:
        """Read a user's Stan file."""
        try:
            return cls("own_" + re.sub(r"\W", "_", path.stem, flags=re.ASCII), stan_text(path))
        except (OSError, UnicodeError, RecursionError) as error:
            raise SettingsError(f"Cannot read the Stan program {path}: {error}") from None

    @classmethod
    def of(cls, program: str | Source) -> Source:
        """A built-in program is known by its name."""
        if isinstance(program, Source):
            return program
        return cls(program, stan_text(SOURCES / f"{program}.stan"), is_users=False)


def _flags(tools: toolchain.Toolchain, is_users: bool = False) -> dict[str, str]:
    """Make's variables. A user's program keeps Stan's checks of its indexes.

    Eigen orders a sum by where its data lies in memory. With vectors wider than malloc's
    alignment, a chain would then differ from run to run. So wide vectors are used only together
    with TBB's allocator, which aligns Stan's memory well enough for them.
    """
    flags = {"STAN_NO_RANGE_CHECKS": "true", "CXXFLAGS_OPTIM": "-fno-math-errno"}
    has_allocator = tools.prefix and (tools.prefix / "lib/libtbbmalloc_proxy.so").exists()
    if has_allocator and platform.machine() == "x86_64":
        flags["CXXFLAGS_OPTIM"] = "-march=native -fno-math-errno"
        flags["LDLIBS_TBB"] = "-ltbb -Wl,--no-as-needed -ltbbmalloc_proxy"
    return {k: v for k, v in flags.items() if not (is_users and k == "STAN_NO_RANGE_CHECKS")}


@cache
def _build_key(tools: toolchain.Toolchain) -> str:
    """Names the compiler and the instruction set that the flags select on this CPU."""
    command = [
        *tools.compiler.split(),
        *_flags(tools)["CXXFLAGS_OPTIM"].split(),
        "-dM",
        "-E",
        "-x",
        "c++",
        "-",
    ]
    try:
        macros = subprocess.run(command, input=b"", capture_output=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError) as error:
        raise ToolchainError(
            f"The C++ compiler {tools.compiler} does not run ({error}). Install one and set CXX, "
            "or unset CMDSTAN and CmdStan will be installed with its own."
        ) from error
    lines = b"".join(sorted(macros.splitlines()))
    return digest(lines + f"{tools.cmdstan}{tools.version}{_flags(tools)}".encode())


def locate(program: str | Source, tools: toolchain.Toolchain) -> Program:
    """Where the program is, or will be once compiled."""
    own = Source.of(program)
    name, source, variables = own.name, digest(own.text.encode()), _flags(tools, own.is_users)
    folder = toolchain.cache_folder() / "programs" / _build_key(tools) / f"{name}-{source}"
    flags = "; ".join([f"stanc --O{int(not own.is_users)}", *map("=".join, variables.items())])
    return Program(name, source, tools.version, flags, folder / f"{name}{toolchain.EXE}")


def is_whole(program: Program) -> bool:
    """Whether the executable is there, just as the compiler left it."""
    receipt = program.path.with_suffix(".digest")
    return (
        receipt.exists()
        and os.access(program.path, os.X_OK)
        and receipt.read_bytes() == digest(program.path.read_bytes()).encode()
    )


def compiled(name: str | Source) -> Program:
    """The compiled program. A missing or damaged one is built, under a lock."""
    with _installing:
        tools = toolchain.ensure()
        tools.activate()
    program = locate(name, tools)
    if not is_whole(program):
        builds = program.path.parents[1]
        try:
            builds.mkdir(parents=True, exist_ok=True)
            _require_valid(Source.of(name))
            with FileLock(builds / "compile.lock"):
                if not is_whole(program):
                    _compile(program, Source.of(name), tools)
        except (OSError, ValueError) as error:
            lines = str(error).strip().splitlines()
            cause = [line for line in lines if "error" in line.lower()][:8] or lines[-8:]
            raise ToolchainError(
                f"Could not compile the Stan program {name}:\n"
                + "\n".join(line[:300] for line in cause)
                + "\nRun `fx-pipeline doctor` to check the toolchain and the cache."
            ) from error
    return program


def parameters(source: Path) -> tuple[str, ...]:
    """The names in a program's parameters block. A fault in its Stan is raised in Stan's words."""
    from cmdstanpy import compilation

    try:
        return (*compilation.src_info(str(source))["parameters"],)
    except ValueError as error:
        cause = str(error).partition("Console:")[2].rstrip()
        raise CodeError(f"Could not compile the Stan program {source.stem}:{cause}") from None


def _require_valid(own: Source) -> None:
    """A fault in the Stan shows at once, without waiting for another program to compile."""
    with tempfile.TemporaryDirectory() as folder:
        (source := Path(folder) / f"{own.name}.stan").write_text(own.text, encoding="utf-8")
        parameters(source)


def _compile(program: Program, own: Source, tools: toolchain.Toolchain) -> None:
    import cmdstanpy

    log.info("Compiling the Stan program %s, once (a minute or two)", program.name)
    folder = program.path.parent
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    source = folder / f"{program.name}.stan"
    source.write_text(own.text, encoding="utf-8")

    # CmdStan's main object must be built with our flags, and CmdStan would not name it after
    # them. Building a copy here also leaves a user's own CmdStan untouched.
    main = folder.parent / "main" / "main.cpp"
    if not main.with_name("built").exists():
        shutil.rmtree(main.parent, ignore_errors=True)
        main.parent.mkdir()
        shutil.copy(tools.cmdstan / "src/cmdstan/main.cpp", main)
    main.with_name("built").unlink(missing_ok=True)

    os.environ.setdefault("MAKEFLAGS", "-j2")
    with cmdstanpy.disable_logging():
        cmdstanpy.compile_stan_file(
            source,
            stanc_options={} if own.is_users else {"O1": True},
            cpp_options={
                "CXX": tools.compiler,
                "CMDSTAN_MAIN": main.as_posix(),
                "PRECOMPILED_HEADERS": "false",
                **_flags(tools, own.is_users),
            },
        )
    main.with_name("built").touch()
    program.path.with_suffix(".digest").write_text(digest(program.path.read_bytes()))
