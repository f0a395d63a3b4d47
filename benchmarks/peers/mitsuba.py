"""Mitsuba 3: a mesh as water on a chequered floor, path-traced on the CPU."""

import os
import time
from pathlib import Path
from typing import Any

import numpy as np

_FLOOR_REACH, _TILE = 50, 0.1  # metres


def _rgb(value: Any) -> dict[str, Any]:
    return {"type": "rgb", "value": value}


def _water(mesh: str, absorption: list[float]) -> dict[str, Any]:
    surface = {"type": "dielectric", "ext_ior": 1.0, "int_ior": 1.333}
    shape: dict[str, Any] = {"type": "obj", "filename": mesh, "bsdf": surface}
    if scale := max(absorption):  # a colour must stay below 1
        sigma = _rgb((np.array(absorption) / scale).tolist())
        shape["interior"] = {"type": "homogeneous", "sigma_t": sigma, "scale": scale, "albedo": 0.0}
    return shape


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


def run(mesh: str, look: dict[str, Any], samples: int, seed: int, target: str) -> float:
    """Return the seconds for one picture, and save it as a .npy file of linear RGB.

    `look` has the "camera", the "size", the "absorption" per metre, a "sky" file or None, and the
    height of the "floor". That must lie inside the water, or the underside becomes a mirror.
    Its "interfaces", if it has any, take the place of `mesh`.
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
    scene = peer.load_dict(
        {
            "type": "scene",
            "integrator": {"type": integrator, "max_depth": 128 if "interfaces" in look else 64},
            "sensor": _sensor(identity, look["camera"], *look["size"]),
            "sky": {"type": "envmap", "filename": sky} if sky else {"type": "constant"},
            **(
                _interfaces(look.get("interfaces", {}))
                or {"water": _water(mesh, look["absorption"])}
            ),
            "floor": _floor(identity, look["floor"]),
        }
    )
    np.array(peer.render(scene, spp=min(samples, 64), seed=seed + 1))  # which compiles its kernels
    began = time.perf_counter()
    picture = np.array(peer.render(scene, spp=samples, seed=seed))
    took = time.perf_counter() - began
    np.save(target, picture)
    return took
