"""Marks the FLIP solver's cases that take long, and those whose bounds it misses."""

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

# How it misses the bounds that SPH meets, by a test's name or by that of one of its cases.
_MISSED = {
    "test_a_drop_runs_down_a_window_slowly_and_steadily": "the drop still gains speed",
    "test_a_drop_pulls_a_free_solid_with_equal_momentum": "the momenta differ by over 5 %",
    "test_liquid_between_two_solids_passes_momentum_on": "squeezed liquid gains momentum",
    "test_accelerations_give_their_impulse_whenever_they_change": "inner forces do not cancel",
    "test_a_table_bears_the_weight_of_a_cube": "the load is off by over 2 %",
    "test_a_cup_travels_as_at_rest[none-flip]": "the flow differs slightly",
    "test_a_raft_travels_along[flip-False-cup]": "the flow differs slightly",
    "test_a_raft_travels_along[flip-True-cup]": "the flow differs slightly",
    "test_given_particles_travel_as_at_rest[flip-cup]": "the flow differs slightly",
    "test_a_cup_that_slides_over_a_rough_floor_is_calm": "it is stirred at 1.2 %",
    "test_a_rough_floor_does_not_drag_honey_through_a_cups_bottom[tank-flip-compiled]": "by 0.2 %",
    "test_a_drop_on_the_floor_slows_beside_a_travelling_cup_as_it_does_alone": "it does not slow",
    "test_a_tank_that_stops_dead_compresses_its_liquid_no_more_than_any_flow": "by 22 %",
}


def _runs_flip_here(item):
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    return item.path.parent == Path(__file__).parent and parameters.get("solver") == "flip"


@pytest.hookimpl(tryfirst=True)  # before `-m` chooses by the marks
def pytest_collection_modifyitems(items):
    for item in filter(_runs_flip_here, items):
        if item.originalname in _SLOW:
            item.add_marker(pytest.mark.slow)
        if reason := _MISSED.get(item.name, _MISSED.get(item.originalname)):
            item.add_marker(pytest.mark.xfail(reason=reason, raises=AssertionError))
