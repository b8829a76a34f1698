"""What the name of a file or folder says about what it holds."""

import re
import unicodedata
from functools import lru_cache

_ROLE_WORDS = {  # photos last: "depth_images" holds depth
    "depth": "depth|depthmap|depthimage|disparity|disp",
    "mask": "gt|mask|label|groundtruth|annotation",
    "photo": "rgb|image|img|photo|color|colour|jpegimage|rgbimage",
}
_ROLES = {role: re.compile(f"(?:train|test|val)?(?:{words})s?") for role, words in _ROLE_WORDS.items()}
# These say too little to give a file its role, but may still be part of a name whose role is known.
_ALSO = {"depth": {"d", "map"}, "map": {"sal", "saliency", "pred", "map"}}
_NO_ROLE = {"edge", "edges", "contour", "contours", "boundary"}
_SPLITS = {"train", "training", "test", "testing", "val", "valid", "validation"}


def composed(name: str) -> str:
    """macOS spells an accented letter as two characters, and other systems as one."""
    return unicodedata.normalize("NFC", name)


@lru_cache(maxsize=4096)
def words(name: str) -> tuple[str, ...]:
    """Split at punctuation, around digits, and before a capital that follows a small letter."""
    name = re.sub(r"(?i)ground.?truth", "groundtruth", composed(name))
    return tuple(re.findall(r"\d+|[^\W\d_]+|[^\w\s.-]", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)))


@lru_cache(maxsize=4096)
def _role_of_word(word: str) -> str | None:
    return next((role for role, pattern in _ROLES.items() if pattern.fullmatch(word.lower())), None)


def role_of(name: str) -> str | None:
    found = {_role_of_word(word) for word in words(name)}
    return next((role for role in _ROLES if role in found), None)


@lru_cache(maxsize=4096)
def role_of_folder(name: str) -> str | None:
    return None if _NO_ROLE & {word.lower() for word in words(name)} else role_of(name)


def is_split(folder_name: str) -> bool:
    return bool(_SPLITS & {word.lower() for word in words(folder_name)})


def keys(stem: str, role: str) -> list[tuple[str, ...]]:
    """Return a stem's words: less this role's, less any role's, and less the words that follow its role's too."""
    parts = words(stem)
    own = [_role_of_word(word) == role or word.lower() in _ALSO.get(role, ()) for word in parts]
    some = [is_own or _role_of_word(word) is not None for word, is_own in zip(parts, own, strict=True)]
    qualified, within = [], False
    for word, is_own, is_some in zip(parts, own, some, strict=True):
        within = is_own or (within and not word.isdigit())
        qualified.append(within or is_some)
    return [
        tuple(word for word, drop in zip(parts, drops, strict=True) if not drop) for drops in (own, some, qualified)
    ]
