"""Where published tables and other people's files are looked for. None is in the repository."""

import os
import unittest
from pathlib import Path

FOLDER = Path(os.environ.get("VOLFLUID_DATA", Path(__file__).parents[2] / "shared/data")).resolve()
_SOURCES = {
    "tables/martin_moyce_1952": "Martin and Moyce (1952), Phil. Trans. R. Soc. A 244, 312-324",
    "tables/ghia_1982": "Ghia, Ghia and Shin (1982), J. Comput. Phys. 48, 387-411",
    "tables/spheric_test2_heights": "SPHERIC test 2, Kleefsman et al. (2005), J. Comput. Phys. 206",
    "tables/spheric_test2_pressures": "SPHERIC test 2, Kleefsman et al. (2005), its pressures",
    "tables/faltinsen_2000_sloshing": "Faltinsen and others (2000), their shaken tank",
    "more/lobovsky_2014_pressures": "Lobovský and others (2014), J. Fluids Struct. 48, 407-434",
    "sky/venice_sunset_1k": "the sky 'Venice Sunset' of Poly Haven",
    "sky/studio_small_03_1k": "the sky 'Studio Small 03' of Poly Haven",
    "sky/st_fagans_interior_1k": "the sky 'St Fagans Interior' of Poly Haven",
    "meshes/drinking_glass": "the tumbler of the scene 'Glass of Water' by aXel",
}


class MissingData(unittest.SkipTest):
    """A case cannot run without a file. pytest takes this for a skip."""


def data_file(name: str) -> Path:
    """Return the path of a file that must be there."""
    if not (FOLDER / name).is_file():
        source = _SOURCES[name.rpartition(".")[0]]
        raise MissingData(f"needs {source}, as {name} in the folder that VOLFLUID_DATA names")
    return FOLDER / name
