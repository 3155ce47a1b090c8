"""Pictures of graphs and of fusion. They need no device, and no Graphviz on the system."""

from minifuser_viz.drawing import draw
from minifuser_viz.picture import Picture

__all__ = ["Picture", "draw"]
