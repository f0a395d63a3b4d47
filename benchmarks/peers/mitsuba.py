"""Mitsuba 3: a mesh as water on a chequered floor, path-traced on the CPU."""

import os
import time
from pathlib import Path
from typing import Any

import numpy as np

_FLOOR_REACH, _TILE = 50, 0.1  # metres
_MEDIUM = {"type": "ref", "id": "medium"}


def _rgb(value: Any) -> dict[str, Any]:
    return {"type": "rgb", "value": value}


def _water(mesh: str, absorption: list[float]) -> dict[str, Any]:
    """Return the water's shape, and its medium if it absorbs."""
    surface = {"type": "dielectric", "ext_ior": 1.0, "int_ior": 1.333}
    shape = {"type": "obj", "filename": mesh, "bsdf": surface}
    if not (scale := max(absorption)):
        return {"water": shape}
    sigma = _rgb((np.array(absorption) / scale).tolist())  # a colour must stay below 1
    medium = {"type": "homogeneous", "sigma_t": sigma, "scale": scale, "albedo": 0.0}
    return {"medium": medium, "water": shape | {"interior": _MEDIUM}}


def _interfaces(meshes: dict[str, list[float]]) -> dict[str, Any]:
    """Take each file's indices of refraction: in front of its triangles, and behind them."""
    return {
        f"interface_{index}": {
            "type": "obj",
            "filename": file,
            "bsdf": {"type": "dielectric", "ext_ior": front, "int_ior": behind},
        }
        for index, (file, (front, behind)) in enumerate(meshes.items())
    }


def _floor(identity: Any, height: float) -> dict[str, Any]:
    pairs = _FLOOR_REACH / _TILE  # of tiles, from one edge to the other
    tiles = {"type": "checkerboard", "color0": _rgb(0.2), "color1": _rgb(0.8)}
    return {
        "type": "rectangle",
        "to_world": identity.translate([0, height, 0]).rotate([1, 0, 0], -90).scale(_FLOOR_REACH),
        "bsdf": {
            "type": "diffuse",
            "reflectance": tiles | {"to_uv": identity.scale([pairs, pairs, 1])},
        },
    }


def _sensor(identity: Any, camera: dict[str, Any], width: int, height: int) -> dict[str, Any]:
    return {
        "type": "perspective",
        "to_world": identity.look_at(camera["position"], camera["look_at"], [0, 1, 0]),
        "fov_axis": "y",
        "fov": camera["fov"],
        "sampler": {"type": "multijitter"},  # its best; it needs a square number of samples
        "film": {
            "type": "hdrfilm",
            "rfilter": {"type": "box"},
            "width": width,
            "height": height,
        },
    }


def run(mesh: str, look: dict[str, Any], jobs: list[Any]) -> list[float]:
    """Return the seconds for each of the `jobs`: the samples, a seed, and a .npy file or None.

    `look` has the "camera", the "size", the "absorption" per metre, a "sky" file or None, and the
    height of the "floor" or None. That must lie inside the water, or the underside becomes a
    mirror. It may have a "glass" mesh, say that the camera "is_under_water", or have "interfaces"
    in place of `mesh`.
    """
    if "DRJIT_LIBLLVM_PATH" not in os.environ:  # with LLVM 15 it crashes
        library = next(Path("/usr/lib").glob("*/libLLVM-19.so*"), None)
        assert library, "install libllvm19, or set DRJIT_LIBLLVM_PATH"
        os.environ["DRJIT_LIBLLVM_PATH"] = str(library)
    import mitsuba as peer

    peer.set_variant("llvm_ad_rgb")
    identity, sky = peer.ScalarTransform4f(), look["sky"]
    # "path" is faster, and silently ignores media.
    integrator = "volpath" if any(look["absorption"]) else "path"
    parts = _interfaces(look.get("interfaces", {})) or _water(mesh, look["absorption"])
    if look.get("glass"):
        parts |= _interfaces({look["glass"]: [1.0, 1.5]})
    if look["floor"] is not None:
        parts["floor"] = _floor(identity, look["floor"])
    parts["sensor"] = _sensor(identity, look["camera"], *look["size"])
    if look.get("is_under_water") and "medium" in parts:
        parts["sensor"]["medium"] = _MEDIUM
    scene = peer.load_dict(
        {
            "type": "scene",
            "integrator": {"type": integrator, "max_depth": 128 if "interfaces" in look else 64},
            "sky": {"type": "envmap", "filename": sky} if sky else {"type": "constant"},
            **parts,
        }
    )
    times = []
    for samples, seed, target in jobs:
        if not target:  # it is timed, and its kernels are compiled for each number of samples
            np.array(peer.render(scene, spp=samples, seed=seed + 1))
        began = time.perf_counter()
        picture = np.array(peer.render(scene, spp=samples, seed=seed))
        times.append(time.perf_counter() - began)
        if target:
            np.save(target, picture)
    return times
