import pytest

from data_adapters.common.names import (
    build_artist_keys,
    build_composition_keys,
    get_lead_artist_key,
)


@pytest.mark.parametrize(
    "names",
    [
        ["The Beatles", "beatles", "Beatles, The", "The_Beatles", "BEATLES with Billy Preston"],
        ["Ne\u2010Yo", "Ne-Yo feat. Pitbull", "Ne-Yo (Ft. X)", "Ne-Yo & Y", "ne yo featuring z"],
        ["Jason Derülo", "Jason Derulo vs. Z"],
        ["Ke$ha", "Kesha"],
        ["Greg Kihn", "Greg Kihn Band", "The Greg Kihn Band"],
        ["Jimi Hendrix", "The Jimi Hendrix Experience"],
        ["The Jackson 5", "Jackson Five", "The Jacksons", "Michael Jackson"],
        ["Maroon 5", "Maroon Five"],
        ["Sp\u0131n\u0308al Tap", "Spinal Tap"],
        ["Hall & Oates", "Daryl Hall & John Oates"],
        ["Diddy", "Diddy - Dirty Money"],
    ],
)
def test_get_lead_artist_key_with_spelling_variants_returns_one_key(names):
    assert len(set(map(get_lead_artist_key, names))) == 1 and get_lead_artist_key(names[0])


def test_get_lead_artist_key_with_unknown_or_distinct_artists_returns_empty_or_distinct_keys():
    assert get_lead_artist_key("") == get_lead_artist_key("Compilations") == ""
    assert (
        len(
            {
                get_lead_artist_key(name)
                for name in ("Daft Punk", "Da", "The The", "!!!", "東京", "")
            }
        )
        == 6
    )


@pytest.mark.parametrize(
    ("credit", "title", "expected"),
    [
        ("Ann feat. Bob & Cy", "", {"ann", "bob", "cy"}),
        ("Ann,Bob", "Tune (feat. Cy)", {"ann", "bob", "cy"}),
        ("Ann    Bob", "Tune ft. Cy", {"ann", "bob", "cy"}),
        ("Earth, Wind & Fire", "", {"earthwindfire"}),
    ],
)
def test_build_artist_keys_with_several_artists_contains_each(credit, title, expected):
    assert expected <= set(build_artist_keys(credit, title))


@pytest.mark.parametrize(
    ("first", "second", "is_shared"),
    [
        ("Last Kiss", "LAST KISS (Live)", True),
        ("Shake Your Body (Down to the Ground)", "Shake Your Body", True),
        ("Shout, Pt. 1", "Shout", True),
        ("Aquarius/Let The Sunshine In", "Aquarius", True),
        ("One", "One - Radio Edit", True),
        ("1999", "1999", True),
        ("Last Kiss", "One Last Kiss", False),
        ("Track 01", "Track 01", False),
        ("Synthetic Song 1", "Synthetic Song 1", False),
        ("Intro", "Intro", False),
        ("07", "07", False),
        ("", "", False),
    ],
)
def test_build_composition_keys_with_two_artists_matches_only_specific_titles(
    first, second, is_shared
):
    shared_keys = build_composition_keys("Ann", first) & build_composition_keys("Bob", second)
    assert bool(shared_keys) == is_shared
