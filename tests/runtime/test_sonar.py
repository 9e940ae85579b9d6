from dataclasses import replace

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace as changed
from sonar_support import SHORT, assert_found, highlights, simulated, strips

from echosight import Fix, InputError, Mounting, Ping, Position, Sonar
from echosight_runtime.data.chip import Metadata
from echosight_runtime.files.map_files import footprint
from echosight_runtime.sonar.strips import Checkpoint
from echosight_simulation.sidescan import Body, Dive, simulate_pings

LONG = Dive(duration_s=140, samples=384, rate_hz=10, range_m=24)


def found_in(pings, sonar=None):
    return [each for strip in strips(pings, sonar) for each in highlights(strip.chip)]


def with_fixes(pings, **changes):
    return [replace(ping, fix=changed(ping.fix, **changes)) for ping in pings]


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"crab_deg": -20, "course_deg": 355},
        {"pitch_deg": -20},
        {"origin": Position(-16.8, 179.9998), "course_deg": 90},
        {"origin": Position(82, -40), "fix_rate_hz": 0.2, "fix_error_m": 0.05},
        {"mounting": Mounting(forward_m=-3, starboard_m=1, down_m=1, yaw_deg=4, pitch_deg=10)},
    ],
)
def test_objects_on_a_turning_crabbing_track_are_placed_and_measured(changes):
    dive = replace(SHORT, **changes)
    bodies, pings = simulated(dive)
    assert_found(found_in(pings, Sonar(mounting=dive.mounting)), bodies, dive)


@pytest.mark.parametrize(
    "changes", [{"altitude_m": None}, {"altitude_m": 9.0}, {"speed_m_s": None}, {"speed_m_s": 0.9}]
)
def test_a_missing_or_wrong_instrument_is_made_up_for(changes):
    bodies, pings = simulated()
    assert_found(found_in(with_fixes(pings, **changes)), bodies)


@pytest.mark.parametrize("sonar", [None, Sonar(aperture="synthetic")])
def test_the_course_stands_for_the_heading_with_no_compass_or_a_synthetic_aperture(sonar):
    dive = replace(SHORT, crab_deg=0, weave_deg=4, fix_error_m=0.01)
    bodies, pings = simulated(dive)
    pings = with_fixes(pings, heading_deg=55 if sonar else None)
    assert_found(found_in(pings, sonar), bodies, dive)


def test_zero_and_wild_fixes_are_passed_over():
    bodies, pings = simulated()
    pings = list(pings)
    pings[:20] = with_fixes(pings[:20], latitude=0, longitude=0)
    pings[120:132] = with_fixes(pings[120:132], latitude=57.71)
    pings[200:250] = [replace(ping, fix=None) for ping in pings[200:250]]
    assert_found(found_in(pings), bodies)


def test_a_reset_of_the_navigation_moves_what_follows_and_leaves_the_picture_whole():
    bodies, pings = simulated()
    reset = [replace(p, fix=changed(p.fix, latitude=p.fix.latitude + 4e-4)) for p in pings[180:]]
    [before], [after] = strips(pings), strips([*pings[:180], *reset])
    assert after.chip.shape == pytest.approx(before.chip.shape, abs=5)
    moved = [replace(body, place=body.place + 44.55) for body in bodies[2:]]
    assert_found(highlights(after.chip), bodies[:2] + moved)
    assert len(footprint(after.chip)) == 4


def test_a_towed_sonar_follows_in_the_wake():
    dive = replace(SHORT, duration_s=44, weave_deg=0, crab_deg=0)
    bodies, pings = simulated(dive)
    behind = [
        replace(
            ping,
            fix=changed(pings[n + 144].fix, time=ping.fix.time, heading_deg=ping.fix.heading_deg),
        )
        for n, ping in enumerate(pings[:-144])
    ]
    assert_found(found_in(behind, Sonar(layback_m=18)), bodies[:3], dive)
    assert_found(found_in(with_fixes(behind, layback_m=18)), bodies[:3], dive)


def test_with_frozen_navigation_the_seabed_is_still_searched_but_not_placed():
    _, pings = simulated(LONG, 6)
    frozen = [replace(p, fix=changed(pings[600].fix, time=p.time)) for p in pings[600:]]
    found = found_in([*pings[:600], *frozen])
    assert [each.position is not None for each in found] == [True] * 3 + [False] * 3


def test_the_altimeter_serves_where_the_water_column_is_not_recorded():
    bodies, pings = simulated()
    late = [
        replace(p, port=p.port[112:], starboard=p.starboard[112:], start_m=30 * 112 / 512)
        for p in pings
    ]
    assert_found(found_in(late), bodies)


def test_the_bottom_is_not_taken_for_the_surface_echo_or_a_shoal():
    _, pings = simulated()
    noisy = [replace(p, port=p.port.copy(), starboard=p.starboard.copy(), fix=None) for p in pings]
    for number, ping in enumerate(noisy):
        for side in (ping.port, ping.starboard):
            side[34:38] = 9000
            side[50:70] += 2000 * (100 < number < 112)
    [strip] = strips(noisy)
    for pose in strip.chip.geometry.poses:
        truth = SHORT.height_m(pose.time - SHORT.start_time)
        assert pose.altitude_m == pytest.approx(truth, abs=0.3)


@pytest.mark.parametrize(
    "recorded",
    [lambda x: 30 * np.log(x + 1.0) - 100, lambda x: x / np.arange(1, 513) ** 1.2],
    ids=["in decibels", "with no gain law"],
)
def test_the_bottom_is_found_with_no_altimeter_however_the_echoes_are_scaled(recorded):
    pings = with_fixes(simulated()[1], altitude_m=None)
    [strip] = strips(
        replace(p, port=recorded(p.port), starboard=recorded(p.starboard)) for p in pings
    )
    for pose in strip.chip.geometry.poses:
        truth = SHORT.height_m(pose.time - SHORT.start_time)
        assert pose.altitude_m == pytest.approx(truth, abs=0.5)


def test_gain_is_flat_in_range_and_from_ping_to_ping(rng):
    _, pings = simulated(SHORT, 0)
    gains = rng.lognormal(0, 0.5, (len(pings), 2)) * np.repeat([[1e-9], [3e-8]], 180, axis=0)
    [strip] = strips(
        replace(p, port=p.port * g[0], starboard=p.starboard * g[1])
        for p, g in zip(pings, gains, strict=True)
    )
    image = strip.chip.image[:, 40:-40]
    assert image.mean(axis=0) == pytest.approx(1000, rel=0.13)
    assert image.mean(axis=1) == pytest.approx(1000, rel=0.1)


def test_a_long_wreck_keeps_its_brightness_and_its_shadow(rng):
    dive = replace(SHORT, duration_s=60, weave_deg=0, crab_deg=0)
    wreck = Body("wreck", "block", dive.beside(30, 11), 40, 6, 1.5, dive.course_deg)
    [scene, *_] = (strip.chip for strip in strips(simulate_pings(dive, [wreck], rng)))
    levels = scene.image[560:640].mean(axis=0)
    # Its top takes less of the beam's fan than seabed would at that slant range.
    assert levels[525:565].mean() == pytest.approx(1000 * np.sqrt(8 * 3.5 / 5), rel=0.12)
    assert levels[600:640].max() < 300
    assert levels[720:770] == pytest.approx(1000, rel=0.25)


def test_a_few_dropped_pings_are_bridged_and_many_leave_a_gap_in_the_coverage():
    bodies, pings = simulated()
    [strip] = strips(pings[:20] + pings[23:95] + pings[125:])
    assert (~strip.chip.image.any(axis=1)).sum() == pytest.approx(31 / 12 * 1.5 / 0.075, abs=4)
    assert len(footprint(strip.chip)) == 4
    assert_found(highlights(strip.chip), bodies)


@pytest.mark.parametrize(("step_s", "lines"), [(0.5, 1), (60, 2), (-3600, 2)])
def test_a_pause_or_a_step_of_the_clock_begins_a_new_line(step_s, lines):
    _, pings = simulated()
    later = [
        replace(p, time=p.time + step_s, fix=changed(p.fix, time=p.fix.time + step_s))
        for p in pings[180:]
    ]
    assert [strip.line for strip in strips([*pings[:180], *later])] == list(range(lines))


def test_overlapping_strips_answer_for_each_object_once_and_survive_storage():
    bodies, pings = simulated(LONG, 6)
    made = strips(pings)
    assert [strip.chip.geometry.first_row for strip in made[:3]] == [0, 384, 1152]
    assert (made[0].chip.image[384:] == made[1].chip.image[:768]).all()
    assert_found([each for strip in made for each in highlights(strip.chip)], bodies, LONG)
    stored = msgspec.json.encode(Metadata.of(made[1].chip))
    assert msgspec.json.decode(stored, type=Metadata).swath == made[1].chip.geometry


def test_from_any_checkpoint_the_remaining_strips_come_out_the_same():
    _, first = simulated(LONG, 6)
    pings = [*first, *simulated()[1]]
    made = strips(pings)
    assert len({strip.checkpoint.ping for strip in made}) > 3
    for done, strip in enumerate(made, 1):
        checkpoint = msgspec.json.decode(msgspec.json.encode(strip.checkpoint), type=Checkpoint)
        again = strips(pings[checkpoint.ping :], None, checkpoint)
        for new, old in zip(again, made[done:], strict=True):
            assert (new.line, new.number, new.checkpoint) == (old.line, old.number, old.checkpoint)
            assert new.chip.geometry == old.chip.geometry
            assert (new.chip.image == old.chip.image).all()


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: Ping(0, 30, None, None), "needs samples"),
        (lambda: Ping(0, 0, np.ones(99), None), "slant range"),
        (lambda: Ping(float("nan"), 30, np.ones(99), None), "time"),
        (lambda: Ping(0, 30, np.ones((2, 99)), None), "to port"),
        (lambda: Fix(time=0, latitude=3), "both latitude and longitude"),
        (lambda: Sonar(altitude="sounder"), "echoes"),
    ],
)
def test_a_senseless_ping_is_refused_at_once(make, words):
    with pytest.raises(InputError, match=words):
        make()


def maybe(low, high):
    return st.none() | st.floats(low, high)


RUNS = st.fixed_dictionaries(
    {
        "count": st.integers(1, 70),
        "period_s": st.sampled_from([0, 1e-6, 0.1, 0.9, -0.2, 4.9]),
        "range_m": st.sampled_from([1, 20, 30, 45, 900]),
        "level": st.sampled_from([0, 1e-38, 1, 3e38, 1e300, np.nan, -5]),
        "samples": st.sampled_from([16, 300]),
        "one_sided": st.booleans(),
        "latitude": st.sampled_from([0, 50, 90]),
        "step_deg": st.sampled_from([0, 1e-6, 1e-4, 0.5]),
        "fix": st.fixed_dictionaries(
            {
                "heading_deg": maybe(-360, 360),
                "altitude_m": maybe(0, 1000),
                "pitch_deg": maybe(-90, 90),
                "speed_m_s": maybe(0, 50),
                "layback_m": maybe(0, 1000),
            }
        ),
    }
)


@settings(max_examples=40)
@given(st.lists(RUNS, max_size=3))
@pytest.mark.filterwarnings("error")
def test_any_pings_that_are_accepted_give_strips_that_can_be_stored(runs):
    pings, time, rng = [], 1e6, np.random.default_rng(0)
    for run in runs:
        for number in range(run["count"]):
            time += run["period_s"]
            fix = Fix(
                time=time,
                latitude=run["latitude"],
                longitude=number * run["step_deg"],
                **run["fix"],
            )
            side = run["level"] * rng.random(run["samples"])
            pings.append(
                Ping(time, run["range_m"], None if run["one_sided"] else side, side, fix=fix)
            )
    for strip in strips(pings):
        assert np.all(np.less_equal(strip.chip.shape, (1536, 4096)))
        stored = msgspec.json.encode(Metadata.of(strip.chip))
        assert msgspec.json.decode(stored, type=Metadata).swath == strip.chip.geometry
        footprint(strip.chip)
