"""Models on the Hugging Face Hub."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from huggingface_hub import HfApi, hf_hub_download
from huggingface_hub.errors import HfHubHTTPError
from huggingface_hub.utils import validate_repo_id
from torch import nn

from ..models.calling import unwrap
from .card import GivenScores
from .rebuilding import check_rebuilds
from .saving import CONFIG, WEIGHTS, load_model, read_config, write_model


@contextmanager
def _reaching(address: str) -> Iterator[None]:
    """Turn a network failure into one line that gives the real reason."""
    try:
        yield
    except (HfHubHTTPError, ValueError):
        raise
    except Exception as error:  # each major version of the client uses another HTTP library, with its own errors
        raise OSError(f"{address}: the Hub could not be reached ({error.__cause__ or error})") from error


def load_from_hub(address: str) -> nn.Module:
    """Load "owner/repo" or "owner/repo@revision"."""
    repo, _, revision = address.partition("@")
    with _reaching(address):
        config = Path(hf_hub_download(repo, CONFIG, revision=revision or None))
    read_config(config)  # refuse a foreign or newer format before the large download
    with _reaching(address):
        # The cache names the folder after the commit, so both files come from the same one.
        weights = Path(hf_hub_download(repo, WEIGHTS, revision=config.parent.name))
    return load_model(config, weights)


def push_to_hub(
    model: nn.Module,
    repo_id: str,
    *,
    private: bool = True,
    token: str | None = None,
    scores: GivenScores | None = None,
    training_data: str | None = None,
) -> str:
    """Upload a whole checkpoint and its card to "owner/repo" in one commit, and return the commit's URL.

    Args:
        model: From `create_model`, or of a class under `register_model`.
        repo_id: "owner/repo". It is created if it doesn't exist.
        private: False makes a new repository public, and allows a push to one that already is.
        token: A Hub token, if not the one from `hf auth login`.
        scores: For the card: each data set's name to its `Scores`.
        training_data: For the card: a description of what you trained on.
    """
    validate_repo_id(repo_id)
    if "/" not in repo_id:
        raise ValueError(f"the repository must be named owner/repo, got {repo_id!r}")
    check_rebuilds(unwrap(model))
    api = HfApi(token=token)
    with tempfile.TemporaryDirectory() as folder:
        write_model(model, Path(folder), f"hf-hub:{repo_id}", scores, training_data)
        with _reaching(repo_id):
            if not api.repo_exists(repo_id):  # a token may be allowed to write but not to create
                api.create_repo(repo_id, private=private, exist_ok=True)
            exposed = private and not api.repo_info(repo_id).private
        if exposed:
            raise ValueError(f"{repo_id} already exists and is public. To publish there, pass private=False (--public)")
        with _reaching(repo_id):
            return api.upload_folder(repo_id=repo_id, folder_path=folder, commit_message="Upload model").commit_url
