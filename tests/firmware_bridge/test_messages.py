import json
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from echosight import Chip, InputError
from echosight_firmware_bridge import wire
from echosight_firmware_bridge.contact import SIZE, Contact, checksum
from echosight_firmware_bridge.mavlink.codec import Codec, Component
from echosight_firmware_bridge.mavlink.payloads import ClassName, Receipt
from echosight_runtime.daemon.submission import ChipHeader, Submission

JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=3)
    ),
    max_leaves=5,
)
HEADER = {"type": "chip", "id": "a", "rows": 2, "columns": 2, "dtype": "uint8"}
CONTACTS = st.builds(
    Contact,
    *[st.integers(0, 2**bits - 1) for bits in (3, 32, 32)],
    *[st.integers(-1_800_000_000, 1_800_000_000)] * 2,
    *[st.integers(0, 2**bits - 1) for bits in (16, 8, 16, 16)],
)


def message(header, pixels):
    """Built by hand from the documented layout."""
    text = json.dumps(header).encode()
    return b"ESW\x01" + struct.pack("<I", len(text)) + text + pixels


def test_the_documented_layout_decodes():
    pixels = struct.pack("<8h", 1, -2, 3, 4, 5, 6, 7, 8)
    chip = wire.decode_request(
        message(HEADER | {"dtype": "complex-int16", "pixel_spacing": 2}, pixels)
    ).chip()
    assert (chip.id, chip.spacing_m) == ("a", (2, 2))
    np.testing.assert_array_equal(chip.image, [[1 - 2j, 3 + 4j], [5 + 6j, 7 + 8j]])


@given(
    st.text(min_size=1, max_size=20),
    st.sampled_from(["c8", ">c16", "f8", "u1", "u2", "i2"]),
    st.integers(1, 9),
)
def test_chips_survive_the_wire(identity, dtype, rows):
    image = np.arange(3 * rows).reshape(3, rows).T.astype(dtype)
    sent = Submission.of(Chip(image, id=identity, range_direction="left", time=4.5))
    chip = wire.decode_request(wire.encode(sent.header, sent.pixels)).chip()
    assert (chip.id, chip.range_direction, chip.time) == (identity, "left", 4.5)
    np.testing.assert_array_equal(chip.image, image)


@given(st.dictionaries(st.sampled_from([*ChipHeader.__struct_fields__, "type"]), JSON, max_size=2))
def test_any_header_gives_a_usable_chip_or_a_reason(changes):
    try:
        request = wire.decode_request(message(HEADER | changes, b"1234"))
    except wire.WireError as error:
        reason = str(error)
    else:
        reason = request.chip().image.size == 4
    assert reason


@given(st.binary(max_size=60))
def test_any_bytes_are_refused_with_a_reason(noise):
    for decode in (wire.decode_request, wire.decode_reply):
        with pytest.raises(wire.WireError):
            decode(b"ESW\x01" + noise)


def test_the_checksum_is_ccitt_false():
    assert checksum(b"123456789") == 0x29B1
    assert SIZE <= 32


@given(CONTACTS, st.integers(0, 8 * SIZE - 1))
def test_a_contact_survives_packing_and_no_flipped_bit_goes_unseen(contact, bit):
    packed = bytearray(contact.pack())
    assert Contact.unpack(bytes(packed)) == contact
    packed[bit // 8] ^= 1 << bit % 8
    with pytest.raises(InputError):
        Contact.unpack(bytes(packed))


@given(st.lists(st.binary(max_size=40), max_size=5))
def test_the_mavlink_parser_finds_its_feet_after_any_noise(pieces):
    from pymavlink.dialects.v20.common import MAVLink

    codec, vehicle = Codec(Component(1, 191)), MAVLink(None, 1, 1)
    heartbeat = vehicle.heartbeat_encode(2, 3, 0, 0, 4).pack(vehicle)
    for piece in pieces:
        list(codec.decode(b"\xfd" + piece))
    assert list(codec.decode(heartbeat * 30))[-1].sender == (1, 1)


@given(st.binary(max_size=127))
def test_any_payload_is_refused_or_read_as_it_was_written(rest):
    packed = b"\x01" + rest
    receipt, name = Receipt.unpack(packed), ClassName.unpack(packed)
    assert receipt is None or receipt.pack() == packed
    assert name is None or len(name.pack()) <= 128
