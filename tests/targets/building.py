"""The wheel and the C++ suites of another system, from one build."""

import shutil

from tests.drivers.debian import unpacked
from tools.targets import TARGETS, made, run

SUITES = ["base", "tosa", "onnx", "compiler", "vulkan", "kernels", "backend", "capi"]


def built(name, suites=SUITES):
    """The target's build folder, with the wheel in dist/ and each of `suites` in bin/."""
    target = TARGETS[name]

    def build_googletest(prefix):
        source = unpacked("googletest", ["trixie"], ["googletest"]) / "usr/src/googletest"
        target.install(source, prefix, "-DCMAKE_BUILD_TYPE=None", "-DCMAKE_INSTALL_LIBDIR=lib")

    if suites:
        made(target.folder / "googletest", "trixie", build_googletest)
    shutil.rmtree(target.build / "dist", ignore_errors=True)
    target.make_wheel(target.build / "dist", tests=bool(suites))
    if suites:
        run("cmake", "--build", target.build, "--target", *(f"{suite}_test" for suite in suites))
    return target.build
