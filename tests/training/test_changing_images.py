import pytest
from helpers import noise, train_tiny, write, yolo_set

from dinodental.errors import UserError
from dinodental.training.trainer import Trainer


@pytest.mark.parametrize(("workers", "fault"), [(0, "can no longer be read"), (1, "has changed")])
def test_an_image_that_changes_or_vanishes_in_training_gets_one_line(tmp_path, monkeypatch, workers, fault):
    data, fit = yolo_set(tmp_path / "set", ["0 0.5 0.5 0.2 0.2"] * 3), Trainer.fit

    def spoil_and_fit(self, *arguments):
        for path in data.glob("images/train/*"):
            if fault == "has changed":
                write(path, noise(seed=9))
            else:
                path.unlink()
        return fit(self, *arguments)

    monkeypatch.setattr(Trainer, "fit", spoil_and_fit)
    with pytest.raises(UserError, match=f"png: {fault}") as raised:
        train_tiny(data, tmp_path / "run", {"DATALOADER.NUM_WORKERS": workers}, task="multilabel")
    assert "\n" not in str(raised.value)
