"""Marks the FLIP solver's cases that take long."""

from pathlib import Path

import pytest

# These take seconds with its eight times as many particles. Quicker tests cover the same code.
_SLOW = {
    "test_a_body_tumbles_in_free_fall_while_another_rests",
    "test_a_body_turns_with_the_table_that_it_stands_on",
    "test_a_copy_goes_on_by_itself",
    "test_a_cube_keeps_its_width",
    "test_a_fast_solid_in_the_air_leaves_a_pool_still",
    "test_a_floor_slows_a_layer_only_if_it_has_no_slip",
    "test_a_free_mesh_floats_at_its_draught_and_rights_itself",
    "test_a_free_solid_stays_where_it_is_in_paste",
    "test_a_piston_pushes_a_plug_rigidly_along_walls_with_slip",
    "test_a_planar_puddle_spreads_by_hupperts_law",
    "test_a_probe_and_a_nozzle_stay_in_place_when_the_origin_moves",
    "test_a_raft_travels_along",
    "test_a_round_puddle_spreads_by_hupperts_law",
    "test_a_shear_wave_decays_rightly_just_short_of_being_thick",
    "test_a_sheet_one_cell_thick_has_its_tension",
    "test_a_tiny_weightless_cube_resists_its_surface_tension",
    "test_a_very_thick_body_keeps_its_shape",
    "test_an_accelerated_tank_tilts_its_surface",
    "test_an_extruded_bead_stays_whole_and_where_it_was_laid",
    "test_honey_falls_as_one_thinning_thread",
    "test_the_amount_follows_neither_the_size_nor_the_frame_rate",
    "test_the_pressure_in_a_drop_is_laplaces",
    "test_the_thicker_a_cube_is_the_slower_it_sinks",
    "test_uneven_particles_do_not_crawl_along_a_floor_with_slip",
}


def _runs_flip_here(item):
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    return item.path.parent == Path(__file__).parent and parameters.get("solver") == "flip"


@pytest.hookimpl(tryfirst=True)  # before `-m` chooses by the marks
def pytest_collection_modifyitems(items):
    for item in filter(_runs_flip_here, items):
        if item.originalname in _SLOW:
            item.add_marker(pytest.mark.slow)
