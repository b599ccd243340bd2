import json
import zipfile

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from edge_runtime.bundles import archive
from edge_runtime.bundles.archive import Bundle, BundleError, read_bundle, write_bundle
from tests.support.pushing import members_of, repacked

FUZZ = settings(
    max_examples=150, deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck)
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner, max_size=2),
    max_leaves=4,
)


@pytest.fixture
def path(reference, tmp_path):
    """The reference's manifest around graphs that take no time to read."""
    write_bundle(Bundle(reference.manifest, {name: name.encode() for name in reference.graphs}), tmp_path / "a.bundle")
    return tmp_path / "a.bundle"


def test_a_bundle_reads_back_whole_and_is_written_to_the_same_bytes(path, reference):
    write_bundle(bundle := read_bundle(path), path.with_name("again"))
    assert bundle.manifest == reference.manifest and path.with_name("again").read_bytes() == path.read_bytes()


@FUZZ
@given(st.data())
def test_a_manifest_with_any_value_anywhere_is_a_bundle_or_a_refusal(path, data):
    members = members_of(path)
    holder = manifest = json.loads(members["manifest.json"])
    while True:
        key = data.draw(st.sampled_from(list(holder) if isinstance(holder, dict) else range(len(holder))))
        if not (isinstance(holder[key], dict | list) and holder[key] and data.draw(st.integers(0, 4))):
            break
        holder = holder[key]
    holder[key] = data.draw(VALUES)
    try:
        bundle = read_bundle(repacked(path.with_name("changed"), members | {"manifest.json": json.dumps(manifest)}))
    except BundleError as error:
        assert error.cause
    else:
        assert all(0 < each.threshold < 1 for each in bundle.manifest.decisions.values())


@FUZZ
@given(st.integers(-700, 700), st.binary(min_size=1, max_size=4))
def test_damage_to_the_archive_is_refused_or_changes_nothing(path, reference, place, noise):
    data = bytearray(path.read_bytes())
    data[place % len(data) : place % len(data) + len(noise)] = noise
    path.with_name("damaged").write_bytes(data)
    try:
        assert read_bundle(path.with_name("damaged")).manifest == reference.manifest
    except BundleError as error:
        assert error.cause


def test_past_a_limit_nothing_is_unpacked(path):
    members = members_of(path)
    with zipfile.ZipFile(bomb := path.with_name("bomb"), "w", zipfile.ZIP_DEFLATED) as packed:
        packed.writestr("manifest.json", b" " * (archive.MAX_MANIFEST_BYTES + 1))
    with (huge := path.with_name("huge")).open("wb") as file:
        file.truncate(archive.MAX_BUNDLE_BYTES + 1)
    crowd = repacked(path.with_name("crowd"), members | {str(number): b"" for number in range(5000)})
    deep = repacked(path.with_name("deep"), members | {"manifest.json": b"[" * 200_000})
    for file, words in {bomb: "too large", huge: "larger than", crowd: "members", deep: "damaged"}.items():
        with pytest.raises(BundleError, match=words):
            read_bundle(file)
