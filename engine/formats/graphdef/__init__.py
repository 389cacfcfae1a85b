"""Reads and writes TensorFlow's GraphDef text, through protobuf's own text format."""

from engine.core.graph import Graph


class GraphDefFormat:
    """Writes and reads a graph. It imports protobuf on first use, since training does not need it."""

    def write(self, graph: Graph) -> str:
        from engine.formats.graphdef.writing import write_graph

        return write_graph(graph)

    def read(self, text: str) -> Graph:
        from engine.formats.graphdef.reading import read_graph

        return read_graph(text)
