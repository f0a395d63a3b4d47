"""The cache keys that follow from a source and its settings, whatever the command."""

from volfluid.pipeline.cache.keys import digest, stage_key
from volfluid.pipeline.inputs.sources import Source
from volfluid.scene.axes import world_scene
from volfluid.scene.fields import Stage


def frame_keys(source: Source) -> dict[str, str]:
    """Return the keys of each frame's particles and whitewater, and of a simulation's state."""
    cache_keys = {f"frame {ref.number}": ref.cache_key for ref in source.refs}
    if source.scene.whitewater.enabled:
        chain = stage_key(source.scene, Stage.WHITEWATER)
        for ref in source.refs:
            chain = digest(chain, ref.cache_key)
            cache_keys[f"whitewater {ref.number}"] = chain
    if source.simulated:
        cache_keys["physics"] = source.refs[0].cache_key
    return cache_keys


def setting_keys(source: Source) -> dict[str, str]:
    """Return the keys of the settings behind all that is made from the frames."""
    scene = source.scene
    return {
        "surface": stage_key(scene, Stage.SURFACE, source.backend),
        "mesh": stage_key(scene, Stage.MESH),
        "look": stage_key(scene, Stage.RENDER, source.backend),
        "size": digest(source.size),
        "camera": digest(world_scene(scene).camera.model_dump(), source.size),
        "gauges": digest(scene.probe),
    }
