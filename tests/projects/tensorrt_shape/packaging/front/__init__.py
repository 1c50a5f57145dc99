import importlib

__version__ = "##VERSION##"
bindings = importlib.import_module("##MODULE##_bindings")
describe = bindings.describe
