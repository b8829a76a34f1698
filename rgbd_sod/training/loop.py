"""The optimisation loop."""

import sys
import time
import zlib

import torch
from torch.utils.data import DataLoader
from tqdm import tqdm

from .._utils.interrupts import exiting_on_terminate, uninterrupted
from .._utils.processes import gather, rank_and_world
from .batches import Batches, Unreadable, seed_for
from .sources import UNKNOWN, Files, Items
from .state import Best, RunState
from .trainer import Trainer

LOG_EVERY = 20
MOST_VALIDATIONS = 100


class Loop:
    """Trains from the state's step to the end. Whatever stops it, the steps already taken are saved."""

    def __init__(
        self, trainer: Trainer, batches: Batches, state: RunState, validation: Files | Items | None, progress: bool
    ) -> None:
        self.trainer, self.batches, self.state, self.validation = trainer, batches, state, validation
        self.rank = rank_and_world()[0]
        self.speaks = progress and self.rank == 0
        self.validation_data = zlib.crc32(validation.checksums().tobytes()) if validation else 0
        self.validate_every = max(batches.steps_per_epoch, len(batches) // MOST_VALIDATIONS)

    def say(self, text: str) -> None:
        if self.speaks:
            tqdm.write(text, file=sys.stderr)

    def save(self) -> None:
        if self.rank == 0:
            self.state.save(self.trainer)

    def run(self, save_every: float, workers: int) -> None:
        with exiting_on_terminate():
            try:
                self._score_the_start()
                self._take_steps(save_every, workers)
            except FloatingPointError as error:  # the last step may be to blame, so it isn't saved
                raise FloatingPointError(
                    f"training stopped at step {self.state.step + 1}: {error}. {self.state.path} holds the last "
                    "good state; try a lower learning rate"
                ) from None
            except BaseException:
                with uninterrupted():
                    self.save()
                raise

    def _take_steps(self, save_every: float, workers: int) -> None:
        trainer, state, total = self.trainer, self.state, len(self.batches)
        steps = range(state.step, total)
        loader = DataLoader(
            self.batches, None, sampler=steps, num_workers=workers, pin_memory=trainer.device.type == "cuda"
        )
        losses, saved_at = [], time.monotonic()
        with tqdm(
            loader, "training", total, initial=state.step, unit="step", disable=not (self.speaks and steps)
        ) as bar:
            for step, batch in zip(steps, bar, strict=True):
                for unreadable in filter(None, gather(batch if isinstance(batch, Unreadable) else None)):
                    state.checksums[unreadable.sample] = UNKNOWN
                    raise unreadable.error
                torch.manual_seed(seed_for(trainer.recipe.seed, step, self.rank))  # for the robust mix and dropout
                losses.append(trainer.backward(batch))
                with uninterrupted():
                    trainer.update(trainer.recipe.rate_factor(step, total))
                    state.step = done = step + 1
                scores = self._validate() if done == total or done % self.validate_every == 0 else {}
                if scores or done == total or done % LOG_EVERY == 0:
                    loss = sum(losses) / len(losses)
                    self._record({"size": self.batches.size_at(step), "loss": round(loss, 5), **scores})
                    bar.set_postfix(loss=f"{loss:.3f}")
                    losses.clear()
                if done == total or time.monotonic() - saved_at >= save_every:
                    self.save()
                    saved_at = time.monotonic()

    def _record(self, entry: dict[str, float]) -> None:
        if self.rank == 0:
            self.state.record({"step": self.state.step, **entry})

    def _score_the_start(self) -> None:
        """Score the weights that we have, unless that was done before a break, so that no worse ones replace them."""
        state, best = self.state, self.state.best
        if self.validation is None:
            return
        if best and best.data != self.validation_data:
            current = self._weights()
            with uninterrupted():
                try:
                    self.trainer.model.load_state_dict(best.weights)
                    best.s_measure, best.data = (
                        self.validation.score(self.trainer.model).s_measure,
                        self.validation_data,
                    )
                finally:
                    self.trainer.model.load_state_dict(current)
        elif best and state.step % self.validate_every and state.step < len(self.batches):
            return
        elif best and any(entry["step"] == state.step and "s_measure" in entry for entry in state.log):
            return
        self._record(self._validate())

    def _weights(self) -> dict[str, torch.Tensor]:
        return {key: value.to("cpu", copy=True) for key, value in self.trainer.model.state_dict().items()}

    def _validate(self) -> dict[str, float]:
        if self.validation is None:
            return {}
        state, scores = self.state, self.validation.score(self.trainer.model)
        if state.best is None or scores.s_measure > state.best.s_measure:
            state.best = Best(state.step, scores.s_measure, self.validation_data, self._weights())
        self.say(
            f"step {state.step}: validation S-measure {scores.s_measure:.4f}, MAE {scores.mae:.4f} "
            f"(best {state.best.s_measure:.4f}, at step {state.best.step})"
        )
        return {name: round(getattr(scores, name), 5) for name in ("s_measure", "max_f", "mae")}
