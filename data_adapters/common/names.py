"""Normalization of artist names and song titles, for matching across corpora."""

import re
import unicodedata
from functools import lru_cache

_UNKNOWN_ARTISTS = {"unknown", "unknownartist", "various", "variousartists", "compilations"}
_FEATURED_ARTIST = re.compile(r"[\s(\[](?:feat|ft|featuring|with|vs|versus)\b")
_FEATURED_IN_TITLE = re.compile(r"[\s(\[](?:feat|ft|featuring)\b([^)\]]*)")
# SALAMI writes " & " as four underscores.
_ARTIST_SEPARATOR = re.compile(r"[,;]|\s[&+/-]\s|\s(?:and|x)\s|\s{4}")
_ENSEMBLE_SUFFIX = re.compile(
    r"(?<!^the)\s(?:band|group|trio|quartet|quintet|sextet|orchestra|experience|project)\W*$"
)
_NUMBER_WORDS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_NUMBER_WORD = re.compile(rf"\b(?:{'|'.join(_NUMBER_WORDS)})\b")
# Credits in the published corpora that no rule relates. Isophonics credits the recordings of the
# Jackson 5 and the Jacksons to Michael Jackson.
_ARTIST_ALIASES = {
    "jackson5": ("michaeljackson",),
    "jacksons": ("michaeljackson",),
    "crosbystillsnash": ("davidcrosby", "stephenstills", "grahamnash"),
    "crosbystillsnashyoung": ("davidcrosby", "stephenstills", "grahamnash", "neilyoung"),
    "halloates": ("darylhall", "johnoates"),
    "evasimmons": ("evasimons",),
}
_VERSION = r"(?:mix|remix|edit|version|live|remaster|remastered|extended|radio|mono|stereo)\b"
_VERSION_SUFFIX = re.compile(rf"\s-\s.*\b{_VERSION}.*|\s(?:feat|ft|featuring)\b.*")
_BRACKETS = re.compile(r"[(\[](?![^)\]]*\b(?:reprise|part|pt)\b)[^)\]]*[)\]]")
_VERSION_BRACKETS = re.compile(rf"[(\[][^)\]]*\b{_VERSION}[^)\]]*[)\]]")
_ANY_BRACKETS = re.compile(r"[(\[][^)\]]*[)\]]")
_PART_SUFFIX = re.compile(r"\W+(?:reprise|(?:parts?|pts?)\W*[\divx]+\b.*)\W*$")
_FIRST_PART_SUFFIX = re.compile(r"\W+(?:part|pt)\W*(?:1|i|one)\W*$")  # as on a single's A-side
# Titles that name a position, a take or a stem, and not a composition.
_GENERIC_TITLE = re.compile(
    r"(?![1-9]\d{2,3}$)"  # such as "1999"
    r"(?:cd|disc|track|audiotrack|song|take|title|untitled|unknown|audio|recordin|mix|mixture"
    r"|master|demo|intro|outro|interlude|skit|instrumental|bonus|hidden|synthetic|\d)*"
)
_TRACK_NUMBER = re.compile(r"^(?:CD\d_-_)?(?:\d-)?\d\d(?:_-_| - |\. | )(?:\d\d_-_)?")


def fold_case_and_accents(text: str) -> str:
    """Return `text` case-folded and without combining accents."""
    if text.isascii():
        return text.lower()
    decomposed = unicodedata.normalize("NFKD", text)
    return "".join(char for char in decomposed if not unicodedata.combining(char)).casefold()


def get_lead_artist_key(credit: str) -> str:
    """Return the normalized name of the first artist in `credit`, or "" if it is unknown.

    "The Beatles" and "BEATLES feat. Billy Preston" have the same key.
    """
    return next(iter(build_artist_keys(credit)), "")


@lru_cache(maxsize=65536)
def build_artist_keys(credit: str, title: str = "") -> tuple[str, ...]:
    """Return the normalized name of every credited artist, with the lead artist first.

    Args:
        credit: The artist credit, such as "Greg Kihn Band feat. A & B".
        title: The song title, which may name featured artists.

    Returns:
        Distinct keys; none if the artist is unknown. A credit with separators also has a key as
        a whole, since "Earth, Wind & Fire" may be spelled without them.
    """
    main_credit, *featured = _FEATURED_ARTIST.split(_normalize_credit(credit))
    if _strip_filler(main_credit) in _UNKNOWN_ARTISTS:
        main_credit = ""
    featured += _FEATURED_IN_TITLE.findall(_normalize_credit(title))
    keys: list[str] = []
    for text in main_credit, *featured:
        names = [text] if _get_name_key(text) in _ARTIST_ALIASES else _ARTIST_SEPARATOR.split(text)
        for key in map(_get_name_key, [*names, text]):
            keys += _ARTIST_ALIASES.get(key, (key,))
    return tuple(key for key in dict.fromkeys(keys) if key not in ("", "the", "jr"))


def build_song_keys(artist: str, title: str) -> set[str]:
    """Build normalized `artist/title` keys for a song.

    Returns:
        Keys of which two listings of a song, or of its remixes, share at least one. Empty if the
        artist or the title is unknown.
    """
    text = _normalize_title(title)
    variants = {_VERSION_BRACKETS.sub("", text), _BRACKETS.sub("", text)}
    variants |= {_FIRST_PART_SUFFIX.sub("", variant) for variant in variants}
    title_keys = {_strip_filler(_VERSION_SUFFIX.sub("", variant)) for variant in variants}
    return {
        f"{artist_key}/{title_key}"
        for artist_key in build_artist_keys(artist, title)
        for title_key in title_keys
        if title_key
    }


@lru_cache(maxsize=65536)
def build_composition_keys(artist: str, title: str) -> frozenset[str]:
    """Build normalized title keys, of which a song and its covers share at least one.

    Unrelated songs of the same title share a key too, since names cannot tell them apart.

    Returns:
        The keys of `title` with and without its brackets, and of each part of a medley. Empty
        for a generic title such as "Track 1", and for a single word if `artist` is unknown.
    """
    text = _VERSION_SUFFIX.sub("", _VERSION_BRACKETS.sub("", _normalize_title(title)))
    if len(text.split()) < 2 and not get_lead_artist_key(artist):
        return frozenset()
    without_brackets = _ANY_BRACKETS.sub("", text)
    variants = {text, without_brackets, *without_brackets.split("/")}
    return frozenset(
        _strip_filler(_replace_number_words(name))
        for name in (_PART_SUFFIX.sub("", variant) for variant in variants)
        if not _GENERIC_TITLE.fullmatch(_strip_filler(name))
    )


def parse_title(stem: str) -> str:
    """Return the title in a file stem such as `01_-_Come_Together`, without the track number."""
    return _TRACK_NUMBER.sub("", stem).replace("_", " ").strip()


def _strip_filler(text: str) -> str:
    """Remove a leading "the", every "and", and all non-alphanumeric characters."""
    return re.sub(r"^\W*the\s|\band\b|[\W_]", "", text)


def _replace_number_words(text: str) -> str:
    return _NUMBER_WORD.sub(lambda match: str(_NUMBER_WORDS.index(match[0]) + 1), text)


def _normalize_title(title: str) -> str:
    """Fold the case, accents and informal spellings ("Lovin'", "Nite") of `title`."""
    text = fold_case_and_accents(title).replace("_", " ")
    return re.sub(r"ing\b", "in", text).replace("nite", "night")


def _normalize_credit(credit: str) -> str:
    """Fold the case, accents, number words and stylized letters ("Ke$ha", "P!nk") of `credit`."""
    text = fold_case_and_accents(credit).replace("_", " ").replace("$", "s")
    return _replace_number_words(re.sub(r"(?<=\w)!(?=[a-z])|\u0131", "i", text)).strip()


def _get_name_key(name: str) -> str:
    """Return the key of one normalized name. A name without letters, such as "!!!", is its key."""
    name = name.strip()
    if name == "the the":
        return "thethe"
    return _strip_filler(_ENSEMBLE_SUFFIX.sub("", name.removesuffix(", the"))) or name
