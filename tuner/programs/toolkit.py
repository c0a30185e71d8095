"""A folder that looks like the CUDA Toolkit, with our nvcc and the runtime that a program is to link with."""

import os
import shlex
from dataclasses import dataclass
from pathlib import Path

from tuner.compile import for_emulator, host, includes, nvcc, stand_in
from tuner.compile.cache import cache_folder, cached_path, scratch_folder
from variants.cards import Architecture

WRAPPER = Path(__file__).with_name("nvcc.sh")
LIBRARIES = "cuda cudadevrt cublas cublasLt curand cufft cusparse cusolver cudnn nvToolsExt nvrtc culibos"
HOMES = "CUDA_HOME CUDA_PATH CUDA_DIR CUDA_ROOT CUDA_INSTALL_PATH CUDAToolkit_ROOT"


@dataclass(frozen=True)
class Toolkit:
    folder: Path
    arch: Architecture
    emulated: bool

    @staticmethod
    def of(arch: Architecture, emulated: bool) -> "Toolkit":
        files, links = _files(arch, emulated), _links(emulated)
        name = cached_path("", files, links, nvcc.version(emulated)).name
        folder = cache_folder() / "toolkits" / name
        if not folder.exists():
            with scratch_folder() as scratch:
                for path in (*files, *links):
                    (scratch / name / path).parent.mkdir(parents=True, exist_ok=True)
                for path, text in files.items():
                    (scratch / name / path).write_text(text.replace("@TOOLKIT@", str(folder)))
                    (scratch / name / path).chmod(0o755)
                for path, target in links.items():
                    (scratch / name / path).symlink_to(target)
                folder.parent.mkdir(exist_ok=True)
                try:
                    (scratch / name).rename(folder)
                except OSError:  # another process has just made it
                    if not folder.exists():
                        raise
        return Toolkit(folder, arch, emulated)

    @property
    def libraries(self) -> list[Path]:
        """What a program that was built with it loads."""
        if self.emulated:
            return [stand_in.library(self.arch), for_emulator.runtime()]
        return _library_folders()

    @property
    def objects(self) -> list[Path]:
        """What is linked into each program."""
        return [_start()] if self.emulated else []

    def environment(self) -> dict[str, str]:
        """Returns what makes a Makefile, CMake or the host's compiler find this toolkit."""
        folder, compiler = self.folder, self.folder / "bin" / "nvcc"
        cmake = {"CUDA_TOOLKIT_ROOT_DIR": folder, "CMAKE_CUDA_ARCHITECTURES": self.arch.number}
        cmake |= {"CMAKE_POLICY_VERSION_MINIMUM": "3.5", "CMAKE_CUDA_RUNTIME_LIBRARY": "Static"}

        def before(name: str, *values: object) -> str:
            return os.pathsep.join(filter(None, [*map(str, values), os.environ.get(name)]))

        return dict.fromkeys(HOMES.split(), str(folder)) | {
            "PATH": before("PATH", folder / "bin"),
            "CPATH": before("CPATH", folder / "include"),
            "CPLUS_INCLUDE_PATH": before("CPLUS_INCLUDE_PATH", includes.FOLDER),  # after the program's own
            "LIBRARY_PATH": before("LIBRARY_PATH", folder / "lib64"),
            "CMAKE_TOOLCHAIN_FILE": str(folder / "defaults.cmake"),  # also for a cmake that a Makefile runs
            "CUDACXX": str(compiler),
            "CFLAGS": "-O2",
            "CXXFLAGS": " ".join(["-O2", *nvcc.MAY_LACK_RETURN]),
            "LDFLAGS": f"-L{folder / 'lib64'}",
            "KERNELLAB_CMAKE": " ".join(f"-D{name}={value}" for name, value in cmake.items()),
            "LC_ALL": "C",
        }


def _files(arch: Architecture, emulated: bool) -> dict[str, str]:
    options = [each for each in nvcc.OPTIONS if not each.startswith("--std")]
    compiling = [nvcc.target(arch), *options, "-Wno-deprecated-gpu-targets", "-Xcompiler=-ffunction-sections"]
    linking = ["-L@TOOLKIT@/lib64", "-Xlinker=--gc-sections"]
    # The linker takes a text file for a list of what to link.
    scripts = {f"lib64/lib{name}.so": "/* left out */\n" for name in LIBRARIES.split()}
    if emulated:
        compiling += [f"--pre-include={stand_in.PRELUDE}", *stand_in.compile_options(optimized=True)]
        start = _start()
        linking += [*nvcc.NO_RUNTIME, "--no-device-link", str(start), *stand_in.link_options(arch)]
        runtime = f'INPUT("{start}" "{stand_in.library(arch)}")\n'
        scripts |= {f"lib64/libcudart{end}": runtime for end in (".so", "_static.a")}
        scripts["lib64/libcudadevrt.a"] = scripts.pop("lib64/libcudadevrt.so")
    else:
        scripts = {}
        linking += [f"-Xlinker=-rpath={folder}" for folder in _library_folders()]
    arrays = {"nvcc": nvcc.command(emulated), "compiling": compiling, "linking": linking}
    settings = [f"{name}=({shlex.join(words)})" for name, words in arrays.items()]
    settings += [f"arch={arch}", f"emulated={'1' if emulated else ''}"]
    real_header = _real(emulated) / "include" / "cuda_runtime.h"
    return scripts | {
        "bin/nvcc": "\n".join(["#!/bin/bash", *settings, WRAPPER.read_text()]),
        "defaults.cmake": 'set(CUDA_USE_STATIC_CUDA_RUNTIME OFF CACHE BOOL "")\n' if emulated else "",
        "include/cuda_runtime.h": f'#include "{real_header}"\n#include "{nvcc.REMOVED_CALLS}"\n',
    }


def _links(emulated: bool) -> dict[str, Path]:
    real = _real(emulated)
    headers = [
        *includes.FOLDER.glob("cu*.h"),
        *(real / "include").iterdir(),
        *(real / "include").glob("cccl/*"),
    ]
    links = {f"include/{path.name}": path for path in headers if path.name != "cuda_runtime.h"}
    links |= {f"bin/{path.name}": path for path in (real / "bin").iterdir() if path.name != "nvcc"}
    for folder in [] if emulated else _library_folders():
        for library in sorted(folder.glob("lib*")):
            stem, shared, _ = library.name.partition(".so")  # a wheel has only the versioned names
            links[f"lib64/{stem}{shared}"] = library
    return links | {"lib": Path("lib64"), "nvvm": real / "nvvm"}


def _start() -> Path:
    return host.compile_object(f'extern "C" {{ {stand_in.START} }}', [])


def _real(emulated: bool) -> Path:
    return Path(nvcc.program(emulated)).resolve().parents[1]


def _library_folders() -> list[Path]:
    return [folder for name in ("lib", "lib64") if (folder := _real(emulated=False) / name).is_dir()]
