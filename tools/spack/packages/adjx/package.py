"""An untested recipe. From a checkout: spack repo add tools/spack && spack install adjx"""

from pathlib import Path

from spack.package import CMakePackage, depends_on, requires, variant, version


class Adjx(CMakePackage):  # type: ignore[misc]
    """Message passing that can run backwards, for exact gradients of MPI programs."""

    git = Path(__file__).resolve().parents[4].as_uri()

    version("main", branch="main")

    variant("fortran", default=True, description="Build the Fortran module")
    variant("pmix", default=True, description="Fetch addresses through PMIx")
    variant("static", default=False, description="Build the static library too")

    requires("platform=linux")

    depends_on("c", type="build")
    depends_on("fortran", type="build", when="+fortran")
    depends_on("python@3.9:", type="build", when="+fortran")
    depends_on("cmake@3.21:", type="build")
    depends_on("pkgconfig", type="build")
    depends_on("openmpi@4.1: fabrics=ucx")
    depends_on("ucx@1.13: +thread_multiple")
    depends_on("pmix@4:", when="+pmix")
    depends_on("libev")
    depends_on("jemalloc@5.3:")
    depends_on("zlib-api")

    def cmake_args(self) -> list[str]:
        return [
            self.define("BUILD_TESTING", False),
            self.define_from_variant("ADJX_WITH_FORTRAN", "fortran"),
            self.define_from_variant("ADJX_WITH_PMIX", "pmix"),
            self.define_from_variant("ADJX_WITH_STATIC", "static"),
        ]
