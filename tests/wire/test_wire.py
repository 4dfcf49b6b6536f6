"""Whatever a worker sends ends as a valid description or as a fault, in bounded time and space."""

import json
import socket
import struct
import time
import tracemalloc

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from kerneljudge.errors import SubmissionFault
from kerneljudge.wire import inputs, outputs
from kerneljudge.wire.channel import MAX_REPLY_BYTES, ChannelClosed, JudgeEnd, parse_reply

SEEDED = settings(derandomize=True, deadline=None, max_examples=300, database=None)
LIMIT = 1 << 20
SCALARS = (
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=5)
)
JUNK = st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=4), max_leaves=8)
INDICES = st.integers(-2, 40) | st.sampled_from([2**31, 2**47, 2**63, True, 1.0, None])


def parse(trees, calls=1):
    raw = json.dumps({"kind": "outputs", "trees": trees, "memories": ["host"]}).encode()
    return outputs.parse_outputs(parse_reply(raw), calls, LIMIT, LIMIT // 2)


@st.composite
def tensors(draw):
    dtype = draw(st.sampled_from([torch.uint8, torch.int16, torch.int32, torch.int64]))
    shape = draw(st.lists(st.integers(0, 3), max_size=3))
    stride = [draw(st.integers(0, 9)) for _ in shape]
    return torch.arange(100, dtype=dtype).as_strided(shape, stride, draw(st.integers(0, 9)))


TREES = st.recursive(
    tensors() | SCALARS,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.tuples(inner, inner)
        | st.dictionaries(st.text(max_size=3) | st.integers(), inner, max_size=3)
    ),
    max_leaves=6,
)


def portrait(value):
    if isinstance(value, torch.Tensor):
        return value.dtype, value.shape, value.stride(), value.tolist()
    if isinstance(value, dict):
        return {key: portrait(item) for key, item in value.items()}
    return type(value)(map(portrait, value)) if isinstance(value, list | tuple) else value


@SEEDED
@given(TREES)
def test_outputs_survive_the_trip(tree):
    stored = []

    def leaf(tensor):
        stored.append(torch.empty(0, dtype=torch.uint8).set_(tensor.untyped_storage()))
        return outputs.tensor_node(tensor, 0, tensor.storage_offset() * tensor.itemsize)

    parsed = parse([outputs.describe(tree, leaf)])
    views = [span.view(data, span.offset) for span, data in zip(parsed.spans, stored, strict=True)]
    assert portrait(parsed.build(views, {})[0]) == portrait(tree)


@SEEDED
@given(TREES)
def test_inputs_survive_the_trip_without_their_values(tree):
    packed = inputs.pack(tree)
    assert bytes(range(100)) not in packed.skeleton
    copies = [storage.clone() for storage in packed.storages]
    assert portrait(inputs.unpack(packed.skeleton, copies)) == portrait(tree)


TENSOR_NODES = st.tuples(
    st.just("tensor"),
    st.just(0) | INDICES,
    st.just(0) | INDICES,
    st.sampled_from(["float32", "uint8", "qint8", "Tensor"]),
    st.lists(INDICES, min_size=2, max_size=2),
    st.lists(INDICES, min_size=1, max_size=2),
)
KINDS = st.sampled_from(["value", "list", "tuple", "dict", "dataclass", "namedtuple", "pickle"])
NODES = st.recursive(
    TENSOR_NODES | JUNK | st.tuples(KINDS, JUNK),
    lambda inner: (
        st.tuples(KINDS, st.lists(inner, max_size=2))
        | st.tuples(KINDS, st.just("Name"), st.lists(st.tuples(JUNK, inner), max_size=2))
    ),
    max_leaves=4,
)


@settings(SEEDED, max_examples=1500)
@given(NODES)
def test_any_description_is_refused_or_can_be_built(node):
    try:
        parsed = parse([node])
    except SubmissionFault as fault:
        assert fault.reason in ("bad-message", "bad-output")
        return
    assert parsed.size <= LIMIT
    views = [span.view(torch.zeros(span.size, dtype=torch.uint8), 0) for span in parsed.spans]
    assert len(parsed.build(views, {})) == 1


def nested(depth):
    return ["list", [nested(depth - 1)]] if depth else ["value", 0]


@pytest.mark.parametrize(
    "trees",
    [
        [["tensor", 0, -4, "float32", [1], [1]]],
        [["tensor", 0, 2, "float32", [1], [1]]],
        [["tensor", 1, 0, "float32", [1], [1]]],
        [["tensor", 0, 0, "float32", [2], [-1]]],
        [["tensor", 0, 0, "float32", [2], [2**40]]],
        [["tensor", 0, 0, "float32", [2**20, 2**20], [0, 0]]],
        [["tensor", 0, 0, "float32", [0, 2**47, 2**47], [1, 1, 1]]],
        [["tensor", 0, 0, "float32", [1] * 99, [1] * 99]],
        [["dataclass", "Name", [["__class__", ["value", 0]]]]],
        [["tensor", 0, 0, "uint8", [2], [LIMIT // 2]]],
        [nested(outputs.MAX_DEPTH + 1)],
        [["list", [["value", 0]] * outputs.MAX_NODES]],
        [["value", 0], ["value", 0]],
    ],
    ids=range(13),
)
def test_bad_offsets_strides_sizes_and_depths_are_refused(trees):
    with pytest.raises(SubmissionFault):
        parse(trees)


@pytest.mark.parametrize(
    "raw",
    [
        b"[" * MAX_REPLY_BYTES,
        b"9" * MAX_REPLY_BYTES,
        b"[" + b"[]," * 690_000 + b"0]",
        b"\xff",
        b"{}",
    ],
    ids=["deep", "long number", "wide", "not text", "no kind"],
)
def test_hostile_json_is_refused_in_bounded_memory(raw):
    tracemalloc.start()
    try:
        with pytest.raises(SubmissionFault):
            parse_reply(raw)
        assert tracemalloc.get_traced_memory()[1] < 100 << 20
    finally:
        tracemalloc.stop()


@pytest.fixture
def link():
    ours, theirs = socket.socketpair()
    with ours, theirs:
        yield JudgeEnd(ours), theirs


def test_an_oversized_message_is_refused_from_its_header(link):
    link[1].send(struct.pack("<Q", 2**60))
    with pytest.raises(SubmissionFault, match="limit"):
        link[0].receive(time.monotonic() + 5)


def test_a_half_sent_message_times_out_and_resumes(link):
    judge, worker = link
    worker.send(struct.pack("<Q", 12) + b'{"kind"')
    with pytest.raises(TimeoutError):
        judge.receive(time.monotonic() + 0.05)
    worker.send(b':"a"}')
    worker.close()
    assert judge.receive(time.monotonic() + 5).kind == "a"
    with pytest.raises(ChannelClosed):
        judge.receive(time.monotonic() + 5)


def test_a_worker_that_does_not_read_cannot_block_the_judge(link):
    with pytest.raises(TimeoutError):
        link[0].send(bytes(10 << 20), time.monotonic() + 0.05)
