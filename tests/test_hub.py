import threading

import pytest
from helpers import own_model, same_weights, small_model
from hub_server import Hub
from huggingface_hub import constants, file_download

import rgbd_sod
from rgbd_sod import create_model, push_to_hub
from rgbd_sod.cli import main


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with Hub() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("HF_TOKEN", "hf_test")
        for name, value in {
            "ENDPOINT": server.url,
            "HUGGINGFACE_CO_URL_TEMPLATE": server.url + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "cache"),
            "HF_HUB_DISABLE_XET": True,
            "HF_HUB_OFFLINE": False,
        }.items():
            monkeypatch.setattr(constants, name, value)
        # Before 1.0, the client keeps a copy of the template.
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE
        monkeypatch.setattr(file_download, "HUGGINGFACE_CO_URL_TEMPLATE", template, raising=False)
        yield server
        server.shutdown()


def test_a_pushed_model_is_private_and_loads_at_any_revision(hub, model):
    first = push_to_hub(model, "owner/repo", scores={"mine": {"s_measure": 0.5}}, training_data="my photos")
    newer = small_model(width=32)
    push_to_hub(newer, "owner/repo")
    commit = first.rpartition("/")[2]
    card = hub.commits["owner/repo"][commit]["README.md"].decode()
    assert hub.private == {"owner/repo": True}
    assert "hf-hub:owner/repo" in card and "0.500" in card and "my photos" in card
    assert same_weights(create_model("hf-hub:owner/repo"), newer)
    assert same_weights(create_model(f"hf-hub:owner/repo@{commit}", pretrained=False), model)


def test_an_existing_public_repository_needs_consent(hub, saved, capsys):
    hub.private["owner/open"] = False
    assert main(["push", saved, "owner/open"]) == 1
    assert "is public" in capsys.readouterr().err and not hub.commits
    assert main(["push", saved, "owner/open", "--public"]) == 0 and "owner/open" in hub.commits


def test_pushing_all_shipped_models(hub, model, monkeypatch):
    monkeypatch.setattr("rgbd_sod.cli.commands._model", lambda name: model)
    assert main(["push", "all", "owner"]) == 0
    assert set(hub.commits) == {f"owner/{record.name}" for record in rgbd_sod.weight_records()}
    assert "owner/rd3d_r50.duts_nlpr" in hub.commits and all(hub.private.values())


def test_a_missing_repository_raises(hub):
    with pytest.raises(OSError, match="owner/none"):
        create_model("hf-hub:owner/none")


def test_an_unreachable_hub_is_one_line(hub, saved, capsys):
    hub.shutdown()
    hub.server_close()
    assert main(["push", saved, "owner/repo"]) == 1
    assert "could not be reached" in capsys.readouterr().err


@pytest.mark.parametrize("status", [401, 403])
def test_a_token_that_may_not_create_can_still_write(hub, model, status):
    hub.refusal, hub.private["owner/existing"] = status, True
    push_to_hub(model, "owner/existing")
    assert list(hub.commits) == ["owner/existing"]
    with pytest.raises(OSError, match=str(status)):
        push_to_hub(model, "stranger/repo")


def test_a_users_own_model_goes_there_and_back(hub):
    model = own_model(widths=(5,))
    push_to_hub(model, "owner/mine")
    assert same_weights(create_model("hf-hub:owner/mine"), model)
