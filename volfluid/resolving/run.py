"""The settings of all stages of a run."""

from volfluid.resolving.framing import WIDE, scene_extent
from volfluid.resolving.look import (
    camera_settings,
    environment_settings,
    mixture_settings,
    render_settings,
    resolve_surface,
)
from volfluid.resolving.simulations import (
    dissolve_settings,
    resolve_cubes,
    resolve_simulation,
    resolve_smoke,
    resolve_whitewater,
)
from volfluid.scene.axes import world_scene
from volfluid.scene.defaults.look import is_complete
from volfluid.scene.layers import layer_of
from volfluid.scene.schema import Scene, frame_time
from volfluid.scene.settings import Settings


def resolve(scene: Scene) -> Settings:
    """Return the settings of every stage, in the world.

    A run's scene leaves nothing open. In any other, the defaults suit a 16:9 picture of the liquid
    that its sources foretell.
    """
    if not is_complete(scene):
        scene = scene_extent(scene).resolve(scene, WIDE)
    world = world_scene(scene)

    simulation = resolve_simulation(world)
    mixture = mixture_settings(world)
    return Settings(
        layer=layer_of(world),
        simulation=simulation,
        smoke=resolve_smoke(world),
        cubes=resolve_cubes(world),
        whitewater=resolve_whitewater(world),
        dissolve=dissolve_settings(world.dissolve) if world.dissolve else None,
        boundaries=simulation.boundaries,
        surface=resolve_surface(world),
        camera=camera_settings(world.camera),
        material=mixture.materials[0],
        mixture=mixture,
        environment=environment_settings(world.environment),
        render=render_settings(world.render, simulation.fluid.spacing),
        frame_time=frame_time(world),
        files=tuple(world.files),
    )
