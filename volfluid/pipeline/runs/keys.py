"""The cache keys that follow from a source and its settings, whatever the command."""

import functools

from volfluid.pipeline.keys.digests import digest
from volfluid.pipeline.keys.names import (
    CAMERA_KEY,
    LOOK_KEY,
    MESH_KEY,
    PROBES_KEY,
    SIZE_KEY,
    SURFACE_KEY,
    CacheKeys,
    KeyName,
    merged,
    whitewater_key_name,
)
from volfluid.pipeline.layout.records import FrameRef
from volfluid.pipeline.migrations.version_1 import frames_key
from volfluid.pipeline.sources.source import FrameSource
from volfluid.scene.tables.fields import Stage


class RunKeys:
    """The cache keys of one source's frames and settings. Each is computed on first use."""

    def __init__(self, source: FrameSource) -> None:
        self._source = source

    @functools.cached_property
    def _whitewater(self) -> CacheKeys:
        """A frame's whitewater follows from that of the frame before, and so does its key."""
        if not self._source.scene.whitewater.enabled:
            return {}
        keys = {}
        key = frames_key(self._source.stage_keys, Stage.WHITEWATER)
        for ref in self._source.refs:
            key = digest(key, ref.cache_key)
            keys[whitewater_key_name(ref.number)] = key
        return keys

    @functools.cached_property
    def frames(self) -> CacheKeys:
        """The keys of each frame's particles and whitewater, and of a simulation's state."""
        particles = (ref.cache_keys for ref in self._source.refs)
        return merged(*particles, self._whitewater, *self._source.state_files.values())

    @functools.cached_property
    def settings(self) -> CacheKeys:
        """The keys of the settings behind all that is made from the frames."""
        source = self._source
        return {
            SURFACE_KEY: source.stage_keys.key_of(Stage.SURFACE, source.backend),
            MESH_KEY: source.stage_keys.key_of(Stage.MESH),
            LOOK_KEY: source.stage_keys.key_of(Stage.RENDER, source.backend),
            SIZE_KEY: digest(source.size),
            CAMERA_KEY: digest(source.world.camera.model_dump(), source.size),
            PROBES_KEY: digest(source.scene.probe),
        }

    @functools.cached_property
    def frames_and_settings(self) -> CacheKeys:
        return merged(self.frames, self.settings)

    def named(self, *names: KeyName) -> dict[KeyName, str]:
        """Return some of the `settings`."""
        return {name: self.settings[name] for name in names}

    @property
    def of_meshes(self) -> dict[KeyName, str]:
        return self.named(SURFACE_KEY, MESH_KEY)

    @property
    def of_pictures(self) -> dict[KeyName, str]:
        return self.named(LOOK_KEY, SIZE_KEY)

    def with_whitewater(self, ref: FrameRef) -> dict[KeyName, str]:
        """Return the keys of a frame's particles, and of its whitewater if it has any."""
        name = whitewater_key_name(ref.number)
        if name not in self._whitewater:
            return ref.cache_keys
        return ref.cache_keys | {name: self._whitewater[name]}

    def of_mesh(self, ref: FrameRef) -> dict[KeyName, str]:
        return ref.cache_keys | self.of_meshes

    def of_picture(self, ref: FrameRef, own_keys: CacheKeys) -> dict[KeyName, str]:
        """Return a picture's keys: its frame, the look, and the `own_keys` of what draws it."""
        return merged(self.with_whitewater(ref), self.of_pictures, own_keys)
