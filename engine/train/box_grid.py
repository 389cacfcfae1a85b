"""Says how a detector's output and its target are laid out, for the loss and for what decodes outputs.

An output is (classes + 4, rows, columns), a grid of cells over the image. Each cell has a logit for each
class, and then one box: its centre's x and y from the cell's own, in cells, and the logarithms of its width
and height. A target is a padded list of x0, y0, x1, y1 and class, in shares of the image's sides.
"""

BOX_CHANNELS = 4
LOGIT_OFFSET = -4.6
"""This is added to each logit, so that a new network scores 0.01, as nearly every cell is background."""
UNIT_SIDE = 4.0
"""A box whose logarithm is 0 has a side of so many cells."""
MAX_LOG_SIDE = 8.0

TARGET_FIELDS = 5
NO_BOX, IGNORED_BOX = -1, -2
"""These stand in a target for the class of padding, and of a region that is neither object nor background."""
