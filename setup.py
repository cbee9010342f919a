import sys
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

# Each instruction set is enabled by a pragma in its own file, so all files share these flags.
FLAGS = ["-std=c++17", "-O3", "-g0", "-ffp-contract=fast", "-fvisibility=hidden", "-Wno-psabi"]
THREADS = ["-pthread"] if sys.platform == "linux" else []


def files(*patterns: str) -> list[str]:
    return sorted(path.as_posix() for pattern in patterns for path in Path("lr_ext").rglob(pattern))


core = Extension(
    "logitkit._core",
    sources=["lr_ext/core.pyx", *files("*.cpp")],
    depends=files("*.h", "*.pxi", "*.pxd"),
    include_dirs=["lr_ext"],
    language="c++",
    extra_compile_args=FLAGS + THREADS,
    extra_link_args=THREADS,
    define_macros=[("Py_LIMITED_API", "0x030B0000")],
    py_limited_api=True,
)

setup(
    ext_modules=cythonize([core], build_dir="build/cython", include_path=["lr_ext"]),
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
