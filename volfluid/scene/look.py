"""TEMPORARY."""

from volfluid.scene.tables.camera import CameraTable as Camera

_KEPT = Camera
