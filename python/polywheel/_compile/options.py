# SHIM
from polywheel._compile.commands.flags import project_path

inside = project_path
