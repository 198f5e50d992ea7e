"""For `make lint`: no modules import one another in a circle, even only for typing."""

import graphlib
import sys

import grimp

graph = grimp.build_graph("batchjobs", cache_dir=None)
imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
try:
    graphlib.TopologicalSorter(imports).prepare()
except graphlib.CycleError as error:
    sys.exit("An import circle: " + " <- ".join(error.args[1]))
