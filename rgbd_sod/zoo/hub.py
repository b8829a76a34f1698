"""Models on the Hugging Face Hub."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from huggingface_hub import HfApi, hf_hub_download
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError
from huggingface_hub.utils import httpx, validate_repo_id
from torch import nn

from ..models.base import SaliencyModel
from .card import GivenScores
from .saving import CONFIG, WEIGHTS, load_model, read_config, write_model


@contextmanager
def _reaching(address: str) -> Iterator[None]:
    """Turn a network failure into one line that gives the real reason."""
    try:
        yield
    except (LocalEntryNotFoundError, httpx.TransportError) as error:
        raise OSError(f"{address}: the Hub could not be reached ({error.__cause__ or error})") from error


def load_from_hub(address: str) -> SaliencyModel:
    """Load "owner/repo" or "owner/repo@revision"."""
    repo, _, revision = address.partition("@")
    with _reaching(address):
        config = Path(hf_hub_download(repo, CONFIG, revision=revision or None))
        read_config(config)  # refuse a foreign or newer format before the large download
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
    """Upload a whole checkpoint and its card to "owner/repo" in one commit, and return the commit's URL."""
    validate_repo_id(repo_id)
    if "/" not in repo_id:
        raise ValueError(f"the repository must be named owner/repo, got {repo_id!r}")
    api = HfApi(token=token)
    with tempfile.TemporaryDirectory() as folder, _reaching(repo_id):
        write_model(model, Path(folder), f"hf-hub:{repo_id}", scores, training_data)
        try:
            api.create_repo(repo_id, private=private)
        except HfHubHTTPError as error:
            # 403: a token that may write to this repository but not create any.
            if error.response.status_code not in (403, 409):
                raise
            if private and not api.repo_info(repo_id).private:
                raise ValueError(
                    f"{repo_id} already exists and is public. To publish there, pass private=False (--public)"
                ) from None
        return api.upload_folder(repo_id=repo_id, folder_path=folder, commit_message="Upload model").commit_url
