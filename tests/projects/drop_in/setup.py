"""Uses what real setup.py files use, on headers that compile in a moment."""

from setuptools import setup

from polywheel.cpp_extension import BuildExtension, CppExtension

SOURCES = ["csrc/module.cpp", "csrc/helper.c"]

setup(
    name="probe",
    version="1.0",
    packages=["probe"],
    ext_modules=[
        CppExtension(
            "probe._full",
            SOURCES,
            define_macros=[("TEXT", '"a b"'), ("BARE", None)],
            undef_macros=["NDEBUG"],
            extra_compile_args={"cxx": ["-std=c++17", "-fopenmp"], "nvcc": ["-DTEXT=wrong"]},
        ),
        CppExtension("probe._limited", SOURCES, py_limited_api=True, extra_compile_args=["-Os"]),
    ],
    cmdclass={"build_ext": BuildExtension},
)
