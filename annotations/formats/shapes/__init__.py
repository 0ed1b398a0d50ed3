"""The shapes that preference data comes in. Each turns a record into our own rows. It imports no Django."""

from annotations.formats.shapes.detection import SHAPE_FIELDS, Unpaired, detect

__all__ = ["SHAPE_FIELDS", "Unpaired", "detect"]
