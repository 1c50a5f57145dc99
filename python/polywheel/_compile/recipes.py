# SHIM
from polywheel._compile.drivers import names_archs

arch_flags = names_archs
